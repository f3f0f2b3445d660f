"""The mapping step, and a finished dataflow's mapping."""

import re
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse

from apps.dataflows import selectors
from apps.dataflows.drafts import preview_rules
from apps.dataflows.plans import with_settings
from apps.dataflows.services import set_mapping
from apps.datasets.models import Schema
from apps.datasets.schemas import refusals
from apps.orgs.permissions import Permission
from apps.portal.base import Context
from apps.portal.grids import Grid, Row, problem_text
from apps.portal.wizard.column_mapper import TYPE_CHOICES, ColumnMapper
from apps.portal.wizard.data import DATE_ORDERS
from apps.portal.wizard.details import DetailsForm
from apps.portal.wizard.field_mapper import FieldMapper
from apps.portal.wizard.mappers import Mapper
from apps.portal.wizard.steps import SampledView, Step
from apps.sources.models import Survey
from forebay.engine.formats.base import Format
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import check_mapping
from forebay.engine.schema.fields import Kind, show_path

PREVIEW_ROWS = 20


class MappingView(SampledView):
    mapper: Mapper

    @property
    def format(self) -> Format:
        return self.dataflow.selection.format

    @property
    def is_nested(self) -> bool:
        return self.format.kind in ("json", "parquet")

    def source_columns(self) -> list[str] | None:
        return self.sample_columns

    def plan(self, schema: Schema, rules: list[dict[str, str]]) -> Plan:
        return with_settings(Plan(schema.document, rules, self.format), self.dataflow)

    def checked(self) -> tuple[Schema, list[dict[str, str]]]:
        schema, rules = self.mapper.build()
        with refusals():
            return schema, check_mapping(rules, schema.root, self.source_columns())

    def outcome(self) -> Context:
        """The mapped rows, or why the mapping is refused."""
        try:
            schema, rules = self.checked()
        except ValidationError as error:
            return {"refusal": " ".join(error.messages)}
        try:
            plan = self.plan(schema, rules)
            found = preview_rules(self.dataflow.selection, plan, PREVIEW_ROWS, actor=self.actor)
        except ValidationError as error:
            return {"rules": rules, "preview_failure": " ".join(error.messages)}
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
        return {"rules": rules, "grid": Grid(rows), "unread": self.mapper.unread(rules)}

    def mapping_page(self, **extra: Any) -> HttpResponse:
        shown = self.outcome() | extra
        rows = self.mapper.rows()
        extras: list[Context] = [dict(each) for each in (*self.mapper.extras, {})]
        lines: dict[str | int, Context] = {row["key"]: row for row in rows}
        lines |= enumerate(extras)
        # The engine names a rule by its number, which means nothing on this form.
        blamed = re.match(r"Mapping (\d+)( \(to (.*?)\))?: (.*)", shown.get("refusal", ""), re.S)
        if blamed and int(blamed[1]) <= len(self.mapper.origins):
            line = lines[self.mapper.origins[int(blamed[1]) - 1]]
            line["problem"] = re.sub(r"Mapping \d+ \(to (.*?)\)", r"The rule for \1", blamed[4])
            shown["refusal"] = f"{blamed[3] or 'An extra field'}: {line['problem']}"
        return self.page(
            mapper=self.mapper,
            rows=rows,
            extras=extras,
            types=TYPE_CHOICES,
            is_inferred=isinstance(self.mapper, ColumnMapper),
            **shown,
        )


class EditMapping(MappingView):
    get_needs = post_needs = (Permission.MANAGE_SOURCES,)
    template = "dataflow_mapping"

    def source_columns(self) -> None:
        # A folder's first file may be older than a column, and an upload is gone once loaded.
        return None

    def _load(self) -> None:
        sample = self.sample_grid if self.sample else Grid([], self._remembered_columns())
        self.mapper = mapper = FieldMapper(self.dataflow.dataset.schema, sample, {}, self.is_nested)
        mapper.adopt(self.dataflow.rules)

    def _remembered_columns(self) -> list[str]:
        return [] if self.is_nested else self.dataflow.known_columns

    def show(self) -> HttpResponse:
        self._load()
        return self.mapping_page()

    def submit(self) -> HttpResponse:
        self._load()
        posted = self.request.POST
        if posted.get("version") != str(self.dataflow.mapping_id):
            # The form would undo whatever a run or another person has added.
            problem = "The mapping was changed while this page was open. Here it is as it stands."
            messages.error(self.request, problem)
            page = self.go("dataflow-mapping", self.dataflow)
            return (
                HttpResponse(headers={"HX-Redirect": page["Location"]})
                if "HX-Request" in self.request.headers
                else page
            )
        self.mapper.read(posted)
        if "preview" in posted or "hash" in posted:
            return self.mapping_page()
        try:
            set_mapping(self.dataflow, self.checked()[1], actor=self.actor)
        except ValidationError as error:
            return self.mapping_page(refusal=" ".join(error.messages))
        return self.go("dataflow", self.dataflow, saying="The mapping is saved.")


class DraftMappingView(MappingView, Step):
    """A step that needs the details, and the survey if the schema is inferred."""

    @cached_property
    def details(self) -> DetailsForm:
        answers = self.dataflow.answers.get("details")
        return DetailsForm(answers, self.dataflow, self.actor, self.sample_columns)

    @cached_property
    def survey(self) -> Survey | None:
        if self.details.cleaned_data["target"] != "infer":
            return None
        return Survey.objects.filter(selection=self.dataflow.selection).first()

    @property
    def answer(self) -> str:
        """Each kind of mapper keeps its own choices, so that switching loses neither."""
        return "columns" if self.survey else "fields"

    @cached_property
    def format(self) -> Format:
        stored = self.dataflow.selection.format
        proven = self.survey and self.survey.date_order
        order: Any = stored.date_order or proven or self.dataflow.answers.get("date_order", "")
        return replace(stored, date_order=order)

    def detour(self) -> HttpResponse | None:
        """Makes the mapper, or leads to what must come first."""
        if not self.details.is_valid():
            return self.go_to("details")
        state = self.dataflow.answers.get(self.answer, {})
        if schema := self.details.given_schema():
            self.mapper = mapper = FieldMapper(schema, self.sample_grid, state, self.is_nested)
            if schema.pk:
                others = selectors.dataflows().filter(target__dataset__schema=schema)
                mapper.hash_like([rule for other in others for rule in other.rules])
        elif not self.survey:
            return self.go_to("details")
        elif self.survey.state == Survey.State.DONE:
            self.mapper = ColumnMapper(self.survey, self.sample_grid, state)
        else:
            return (
                self.page(survey=self.survey) if self.step == "mapping" else self.go_to("mapping")
            )
        return None

    def plan(self, schema: Schema, rules: list[dict[str, str]]) -> Plan:
        answered = copy(self.dataflow)
        vars(answered).update(self.details.settings)
        return with_settings(Plan(schema.document, rules, self.format), answered)

    def source_columns(self) -> list[str] | None:
        if self.survey:
            return None if self.format.kind == "json" else list(self.survey.schema["properties"])
        return super().source_columns()

    def checked(self) -> tuple[Schema, list[dict[str, str]]]:
        schema, rules = super().checked()
        if not self.format.date_order and self._keeps_ambiguous_dates():
            raise ValidationError("Say whether the dates have the day or the month first.")
        return schema, rules

    def _keeps_ambiguous_dates(self) -> bool:
        ambiguous = self.survey.ambiguous_dates if self.survey else []
        return bool(ambiguous) and any(
            row["keep"] and not row.get("hash") and row["type"] != Kind.STRING
            for row in self.mapper.rows()
            if any(name.partition("[*]")[0] == show_path(row["path"]) for name in ambiguous)
        )


class MappingStep(DraftMappingView):
    template, step = "wizard/mapping", "mapping"

    def context(self) -> Context:
        return super().context() | {
            "ambiguous_dates": self.survey and self.survey.ambiguous_dates,
            "date_orders": DATE_ORDERS,
            "date_order": self.format.date_order,
        }

    def show(self) -> HttpResponse:
        return self.detour() or self.mapping_page()

    def submit(self) -> HttpResponse:
        posted = self.request.POST
        if detour := self.detour():
            return self.go_to(self.wanted_step) if self.is_going_back else detour
        self.mapper.read(posted)
        answers: dict[str, Any] = {self.answer: self.mapper.state}
        if (order := posted.get("date_order")) in dict(DATE_ORDERS):
            answers["date_order"] = order
        if "preview" in posted or "hash" in posted:
            # A preview follows every change, which would flood the audit log if it were saved.
            self.dataflow.answers |= answers
            return self.mapping_page()
        self.remember(**answers)
        return self.go_to(self.wanted_step)
