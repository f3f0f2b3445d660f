"""The mapper's page: its rows, and what the first rows of the source would become."""

import re
from collections import defaultdict
from copy import copy
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render

from apps.dataflows.drafts import preview_rules
from apps.dataflows.plans import with_settings
from apps.datasets.models import Schema
from apps.datasets.schemas import refusals
from apps.portal.base import Context
from apps.portal.grids import Grid, Row, problem_text
from apps.portal.wizard.column_mapper import TYPE_CHOICES, ColumnMapper
from apps.portal.wizard.mappers import Line, Mapper, Rule
from apps.portal.wizard.steps import SampledView
from forebay.engine.formats.base import Format
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import check_mapping, hashed
from forebay.engine.prep.syntax import parse_path
from forebay.engine.schema.fields import show_path

PREVIEW_ROWS = 20
# A wide mapping shows fewer rows, or the browser would stall on each change.
PREVIEW_CELLS, FEWEST_ROWS = 2000, 3


class MappingView(SampledView):
    mapper: Mapper

    @property
    def format(self) -> Format:
        return self.dataflow.selection.format

    def source_columns(self) -> list[str] | None:
        return self.sample_columns

    def plan(self, schema: Schema, rules: list[Rule]) -> Plan:
        return with_settings(Plan(schema.document, rules, self.format), self.dataflow)

    def offer_members(self) -> None:
        if self.dataflow.selection.is_table:
            self.mapper.open_json()

    def checked(self, *, is_unfinished: bool = False) -> tuple[Schema, list[Rule]]:
        """An unfinished mapping is checked as if its schema required nothing."""
        schema, rules = self.mapper.build()
        if is_unfinished:
            schema = copy(schema)
            schema.document = _without_required(schema.document)
        columns, is_table = self.source_columns(), self.dataflow.selection.is_table
        with refusals():
            return schema, check_mapping(rules, schema.root, columns, is_table=is_table)

    def outcome(self) -> Context:
        """The mapped rows, or why the mapping is refused."""
        return self._outcome(defaultdict(dict), is_unfinished=False)

    def mapping_page(self, **extra: Any) -> HttpResponse:
        mapper = self.mapper
        is_live = self.request.method == "POST" and "HX-Request" in self.request.headers
        rows, missing = mapper.rows(), mapper.missing()
        # The script keeps blank lines in their places, whereas a new page drops them.
        places = mapper.places if is_live else range(len(mapper.extras))
        extras: list[Line] = [
            {**extra, "number": place + 1}
            for place, extra in zip(places, mapper.extras, strict=True)
        ]
        lines: dict[str | int, Line] = {row["key"]: row for row in rows}
        lines |= enumerate(extras)
        shown = self._outcome(lines, is_unfinished=bool(missing)) | {
            "mapper": mapper,
            "rows": rows,
            "missing": missing,
            "extras": extras if is_live else [*extras, {"number": len(extras) + 1}],
            "types": TYPE_CHOICES,
            "hashing": hashed("…"),
            "is_inferred": isinstance(mapper, ColumnMapper),
        }
        if is_live:
            return render(self.request, "portal/mapper/changes.html", shown)
        return self.page(**shown | extra)

    def _outcome(self, lines: dict[str | int, Line], *, is_unfinished: bool) -> Context:
        """Also tells each of the form's lines its part."""
        try:
            schema, rules = self.checked(is_unfinished=is_unfinished)
        except ValidationError as error:
            return {"refusal": self._blame(" ".join(error.messages), lines)}
        outcome: Context = {"rules": rules, "unread": self.mapper.unread(rules)}
        try:
            plan = self.plan(schema, rules)
            found = preview_rules(self.dataflow.selection, plan, PREVIEW_ROWS, actor=self.actor)
        except ValidationError as error:
            return outcome | {"preview_failure": " ".join(error.messages)}
        rows = [
            Row(
                number,
                row["record"] or {},
                list(map(problem_text, row["errors"])),
                warnings=list(map(problem_text, row.get("warnings", ()))),
                is_skipped=row.get("skipped", False),
            )
            for number, row in enumerate(found, 1)
        ]
        grid, faults = Grid(rows), _faults(found)
        for origin, rule in zip(self.mapper.origins, rules, strict=True):
            path = tuple(map(str, parse_path(rule["destination"]) or ()))
            lines[origin] |= {"results": grid.samples(path), "fault": faults.get(show_path(path))}
        most = max(FEWEST_ROWS, PREVIEW_CELLS // len(rules))
        return outcome | {"grid": grid if len(rows) <= most else Grid(rows[:most])}

    def _blame(self, refusal: str, lines: dict[str | int, Line]) -> str:
        """The engine names a rule by its number, which means nothing on this form."""
        blamed = re.match(r"Mapping (\d+)( \(to (.*?)\))?: (.*)", refusal, re.S)
        if not blamed or int(blamed[1]) > len(self.mapper.origins):
            return refusal
        line = lines[self.mapper.origins[int(blamed[1]) - 1]]
        line["problem"] = re.sub(r"Mapping \d+ \(to (.*?)\)", r"The rule for \1", blamed[4])
        return f"{blamed[3] or 'An extra field'}: {line['problem']}"


def _faults(found: list[dict[str, Any]]) -> dict[str, str]:
    """By field, how many of the previewed rows it fails in, and why the first does."""
    by_field: dict[str, dict[int, str]] = {}
    for number, row in enumerate(found):
        for error in (*row["errors"], *row.get("warnings", ())):
            by_field.setdefault(error["field"], {}).setdefault(number, error["message"])
    return {
        field: f"In {len(whys)} of the first {len(found)} rows: {whys[min(whys)]}"
        for field, whys in by_field.items()
    }


def _without_required(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_without_required, node))
    if not isinstance(node, dict):
        return node
    return {
        name: _without_required(value)
        for name, value in node.items()
        if not (name == "required" and isinstance(value, list))
    }
