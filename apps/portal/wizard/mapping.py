"""The mapping and review steps, and a finished dataflow's mapping."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse

from apps.alerts.models import Rule
from apps.dataflows import selectors
from apps.dataflows.drafts import finish_draft, preview_rules
from apps.dataflows.services import set_mapping
from apps.datasets.models import Schema
from apps.datasets.schemas import refusals
from apps.orgs.permissions import Permission
from apps.portal.base import Context
from apps.portal.grids import Grid, Row, problem_text
from apps.portal.wizard.data import DATE_ORDERS
from apps.portal.wizard.details import DetailsForm
from apps.portal.wizard.mappers import TYPE_CHOICES, ColumnMapper, FieldMapper, Mapper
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

    def source_columns(self) -> list[str] | None:
        """None unless the sample shows them all."""
        return self.sample.columns if self.sample and self.format.kind != "json" else None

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
            plan = Plan(schema.document, rules, self.format)
            found = preview_rules(self.dataflow.selection, plan, PREVIEW_ROWS, actor=self.actor)
        except ValidationError as error:
            return {"rules": rules, "preview_failure": " ".join(error.messages)}
        rows = [
            Row(number, row["record"] or {}, [problem_text(error) for error in row["errors"]])
            for number, row in enumerate(found, 1)
        ]
        return {"rules": rules, "grid": Grid(rows), "unread": self.mapper.unread(rules)}

    def mapping_page(self, **extra: Any) -> HttpResponse:
        return self.page(
            mapper=self.mapper,
            extras=[*self.mapper.extras, {}],
            types=TYPE_CHOICES,
            is_inferred=isinstance(self.mapper, ColumnMapper),
            **(self.outcome() | extra),
        )


class EditMapping(MappingView):
    get_needs = post_needs = (Permission.MANAGE_SOURCES,)
    template = "dataflow_mapping"

    def source_columns(self) -> None:
        # A folder's first file may be older than a column, and an upload is gone once loaded.
        return None

    def _load(self) -> None:
        sample = self.sample_grid if self.sample else Grid([], self._remembered_columns())
        self.mapper = mapper = FieldMapper(self.dataflow.dataset.schema, sample, {})
        mapper.adopt(self.dataflow.rules)

    def _remembered_columns(self) -> list[str]:
        return self.dataflow.known_columns if self.format.kind == "delimited" else []

    def show(self) -> HttpResponse:
        self._load()
        return self.mapping_page()

    def submit(self) -> HttpResponse:
        self._load()
        self.mapper.read(self.request.POST)
        if "preview" in self.request.POST:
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
        return DetailsForm(self.dataflow.answers.get("details"), self.dataflow, self.actor)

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
            self.mapper = mapper = FieldMapper(schema, self.sample_grid, state)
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
        if "preview" in posted:
            # A preview follows every change, which would flood the audit log if it were saved.
            self.dataflow.answers |= answers
            return self.mapping_page()
        self.remember(**answers)
        return self.go_to(self.wanted_step)


class ReviewStep(DraftMappingView):
    template, step = "wizard/review", "review"

    def show(self) -> HttpResponse:
        return self.detour() or self._review()

    def _review(self, problem: str = "") -> HttpResponse:
        outcome = self.outcome()
        if "refusal" in outcome:
            return self.go_to("mapping")
        given = self.details.cleaned_data
        return self.page(
            **outcome,
            problem=problem,
            details=given,
            dataset=self.details.dataset_for(self.mapper.build()[0]),
            on_change=dict(self.details["on_change"].field.widget.choices)[given["on_change"]],
            alerts=[Rule(rule).label for rule in given.get("alerts", [])],
            upload=self.dataflow.selection.uploads.first(),
            format=self.format,
        )

    def submit(self) -> HttpResponse:
        if self.is_going_back:
            return self.go_to(self.wanted_step)
        if detour := self.detour():
            return detour
        try:
            schema, rules = self.checked()
            with transaction.atomic():
                # Read afresh, so that a second click finds the draft finished.
                self.dataflow.refresh_from_db()
                self.details.save()
                run = finish_draft(
                    self.dataflow,
                    self.details.dataset_for(schema),
                    rules,
                    date_order=self.format.date_order,
                    columns=self.mapper.columns(),
                    actor=self.actor,
                )
        except ValidationError as error:
            self.dataflow.refresh_from_db()
            return self._review(" ".join(error.messages))
        return self.go("run", run)
