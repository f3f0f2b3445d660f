"""Writes a set-up as YAML, without the settings that are at their defaults."""

import textwrap
from dataclasses import MISSING, fields, is_dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import yaml

from forebay.cli.as_code.portable import secret_variable, url_variable
from forebay.cli.as_code.shapes import Setup

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def plain(value: Any) -> Any:
    if is_dataclass(value):
        return {
            each.name: plain(own)
            for each in fields(value)
            if (own := getattr(value, each.name))
            != (each.default if each.default_factory is MISSING else each.default_factory())
        }
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, timedelta):
        seconds = int(value.total_seconds())
        unit = next(unit for unit, size in _SECONDS.items() if seconds % size == 0)
        return f"{seconds // _SECONDS[unit]}{unit}"
    return value


def write(setup: Setup) -> str:
    variables = [
        *(secret_variable(slug, n) for slug, each in setup.accounts.items() for n in each.secrets),
        *(url_variable(name) for name, each in setup.destinations.items() if not each.address),
    ]
    heading = "# Where these secrets are new, `forebay apply` reads them from the environment:\n"
    parts = [heading + "".join(f"#   {name}\n" for name in variables)] if variables else []
    for section, content in plain(setup).items():
        if section in ("version", "alerts"):
            parts.append(_yaml({section: content}))
        else:
            entries = (textwrap.indent(_yaml({key: each}), "  ") for key, each in content.items())
            parts.append(f"{section}:\n" + "\n".join(entries))
    return "\n".join(parts)


def _yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**9)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def text(self, value: str) -> yaml.Node:
        # Only double quotes keep every character, and blank space at the ends of several lines.
        is_block = value.replace("\n", "").isprintable() and value == value.strip()
        style = None if value.isprintable() else "|" if is_block else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)

    def items(self, values: list[Any]) -> yaml.Node:
        is_short = len(str(values)) < 150 and not any(isinstance(v, dict | list) for v in values)
        return self.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=is_short)

    def time(self, value: datetime) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:timestamp", value.isoformat())


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(list, _Dumper.items)
_Dumper.add_representer(datetime, _Dumper.time)
