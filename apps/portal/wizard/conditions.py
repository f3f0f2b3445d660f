"""A table's row filter as lines of column, test and value, and back."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from forebay.engine.prep.syntax import quote_name

# The database's compiler reads a quoted value as a number, date or truth where the column is one.
TESTS = {
    "is": "{column} == {value}",
    "is not": "{column} != {value}",
    "is more than, or after": "{column} > {value}",
    "is at least": "{column} >= {value}",
    "is less than, or before": "{column} < {value}",
    "is at most": "{column} <= {value}",
    "contains": "instr({column}, {value}) >= 0",
    "does not contain": "not (instr({column}, {value}) >= 0)",
    "starts with": "left({column}, {length}) == {value}",
    "ends with": "right({column}, {length}) == {value}",
    "is empty": "is_empty({column})",
    "is not empty": "not is_empty({column})",
}
_PARTS = {
    r"\{column\}": r"(?P<column>\$\{(?:\\.|[^}\\])*\}|\w+)",
    r"\{value\}": r'(?P<value>"(?:\\.|[^"\\])*")',
    r"\{length\}": r"\d+",
}


class Line(NamedTuple):
    column: str = ""  # As an expression spells it.
    test: str = "is"
    value: str = ""

    def spelled(self) -> str:
        value = json.dumps(self.value, ensure_ascii=False)
        return TESTS[self.test].format(column=self.column, value=value, length=len(self.value))


def write(lines: Sequence[Line], joiner: str) -> str:
    return f" {joiner} ".join(line.spelled() for line in lines)


def read(condition: str, columns: Sequence[str]) -> tuple[list[Line], str] | None:
    """The lines and joiner that write exactly this condition, if any do."""
    known, lines, rest = set(map(quote_name, columns)), [], condition
    while rest:
        if not (line := _first_line(rest)) or line.column not in known:
            return None
        lines.append(line)
        rest = re.sub("^ (and|or) ", "", rest[len(line.spelled()) :])
    return next(((lines, each) for each in ("and", "or") if write(lines, each) == condition), None)


def _first_line(text: str) -> Line | None:
    for test, template in TESTS.items():
        pattern = re.escape(template)
        for name, part in _PARTS.items():
            pattern = pattern.replace(name, part)
        if found := re.match(pattern, text):
            try:
                return Line(found["column"], test, json.loads(found.groupdict().get("value", '""')))
            except ValueError:
                return None
    return None
