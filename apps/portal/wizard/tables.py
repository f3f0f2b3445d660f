"""Several ticked tables: a dataflow and a dataset for each, on one schedule."""

import hashlib
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.dataflows.models import Dataflow
from apps.dataflows.table_sets import MAX_TABLES, TableChoice, follow_tables
from apps.datasets.models import Dataset
from apps.portal.base import Action, path_to
from apps.portal.forms import Form
from apps.portal.wizard.details import free_names
from apps.portal.wizard.loading import advice_on
from apps.portal.wizard.schedule import as_typed
from apps.portal.wizard.source import BrowsingView
from apps.portal.wizard.steps import progress
from apps.portal.wizard.timing import TimingForm
from apps.portal.wizard.zones import zone_field
from apps.sources.models import Selection
from apps.sources.tables import describe_all, propose_delta
from forebay.connectors.tables import TableInfo, split_path
from forebay.engine.sql_types import SqlKind

_PRIMARY = "primary"


class TableForm(Form):
    name = forms.CharField(label="Dataset", max_length=200)
    key = forms.ChoiceField(required=False)
    delta_column = forms.ChoiceField(label="Each run loads", required=False)

    def __init__(self, data: Any, table: TableInfo, name: str) -> None:
        prefix = hashlib.sha256(table.path.encode()).hexdigest()[:12]
        initial = {"name": name}
        if table.primary_key:
            initial |= {"key": _PRIMARY, "delta_column": propose_delta(table)}
        # A table that was ticked since has no answers yet.
        is_answered = f"{prefix}-name" in data
        super().__init__(data if is_answered else None, initial=initial, prefix=prefix)
        self.table, self.title = table, ".".join(split_path(table.path))
        self.keys = {_PRIMARY: table.primary_key} if table.primary_key else {}
        self.keys |= {
            f"column {each.name}": (each.name,)
            for each in table.columns
            if not each.is_array and each.kind != SqlKind.JSON and (each.name,) != table.primary_key
        }
        keys = [(value, ", ".join(columns)) for value, columns in self.keys.items()]
        self.offer("key", [("", "No key"), *keys])
        deltas = [(each.name, f"New by {each.name}") for each in table.columns if each.can_be_delta]
        self.offer("delta_column", [("", "The whole table"), *deltas])

    def clean_name(self) -> str:
        if Dataset.objects.filter(name=self.cleaned_data["name"]).exists():
            raise ValidationError("There is already a dataset with this name.")
        return str(self.cleaned_data["name"])

    @property
    def advice(self) -> list[str]:
        column = self["delta_column"].value()
        return advice_on(self.table, column, bool(self["key"].value())) if column else []

    def choice(self) -> TableChoice:
        given = self.cleaned_data
        key = self.keys.get(given["key"], ())
        return TableChoice(self.table, given["name"], key, given["delta_column"])


class ZoneForm(Form):
    table_zone = zone_field("Time zone of the tables", "For their times that name no zone.")


class Tables(BrowsingView, Action):
    template = "wizard/tables"

    @cached_property
    def data(self) -> Any:
        return self.request.POST if self.request.method == "POST" else self.ticked

    @cached_property
    def tables(self) -> list[TableForm]:
        paths = self.ticked.get("tables", [])
        if not 0 < len(paths) <= MAX_TABLES:
            raise ValidationError(f"Tick from 1 to {MAX_TABLES} tables.")
        found = describe_all(self.account, paths, actor=self.actor)
        names = free_names([split_path(table.path)[1] for table in found])
        return [TableForm(self.data, *each) for each in zip(found, names, strict=True)]

    @cached_property
    def timing(self) -> TimingForm:
        unsaved = Dataflow(sandbox=self.sandbox, selection=Selection(account=self.account))
        return TimingForm(self.data if "frequency" in self.data else None, unsaved)

    @cached_property
    def zone(self) -> ZoneForm:
        return ZoneForm(self.data)

    def edited(self) -> object:
        return self.ticked.get("tables")

    def show(self) -> HttpResponse:
        try:
            tables, timing = self.tables, self.timing
        except ValidationError as error:
            messages.error(self.request, " ".join(error.messages))
            return self.back()
        return self.page(
            **progress("tables", ("source", "data", "tables")),
            account=self.account,
            tables=tables,
            zone=self.zone,
            timing=timing,
            outlook=timing if timing.is_bound else TimingForm(as_typed(timing), timing.dataflow),
        )

    def perform(self) -> HttpResponse:
        posted = self.request.POST
        if "preview" in posted:
            return self.show()
        if not self.ticked:
            # A second click on Finish.
            return self._listed()
        if stale := self.refuse_stale():
            return stale
        answered = [self.timing, self.zone, *self.tables]
        typed = {each.html_name: each.value() for form in answered for each in form}
        self.keep_ticked(self.ticked | typed)
        if "go" in posted:
            return self.back()
        if all([form.is_valid() for form in answered]):  # noqa: C419 (each finds its errors)
            with self.zone.reporting():
                made = follow_tables(
                    self.account,
                    [form.choice() for form in self.tables],
                    self.timing.values,
                    time_zone=self.zone.cleaned_data["table_zone"] or "UTC",
                    actor=self.actor,
                )
                self.keep_ticked({})
                messages.success(self.request, f"{len(made)} dataflows and datasets are ready.")
                return self._listed()
        return self.show()

    def _listed(self) -> HttpResponse:
        return redirect(f"{path_to(self.sandbox, 'dataflows')}?account={self.account.public_id}")

    def back(self) -> HttpResponse:
        return self.go("browse", self.account)
