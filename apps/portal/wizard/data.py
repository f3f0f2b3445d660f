"""The data step, and a finished dataflow's format: a preview beside the way to read it."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpResponse

from apps.dataflows.drafts import change_format, change_path, change_upload
from apps.orgs.permissions import Permission
from apps.portal.base import Action, Context
from apps.portal.forms import Form, uploaded_file
from apps.portal.wizard.source import browser
from apps.portal.wizard.steps import SampledView, Step
from apps.sources.accounts import source_errors
from apps.sources.models import Selection
from apps.sources.selections import preview_selection, sheets_of
from forebay.engine.formats.propose import parse_format

DATE_ORDERS = [("dmy", "Day first"), ("mdy", "Month first")]
DECIMAL_MARKS = [(".", "Point (1.5)"), (",", "Comma (1,5)")]


class FormatForm(Form):
    kind = forms.ChoiceField(
        label="Format",
        choices=[
            ("", "Detect"),
            ("delimited", "Delimited"),
            ("excel", "Excel"),
            ("json", "JSON"),
            ("parquet", "Parquet"),
        ],
        required=False,
    )
    sheet = forms.CharField(required=False, strip=False)
    delimiter = forms.CharField(
        required=False, strip=False, widget=forms.TextInput({"placeholder": "Detect"})
    )
    header_line = forms.IntegerField(
        min_value=1, required=False, widget=forms.NumberInput({"placeholder": "Detect"})
    )
    encoding = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "utf-8", "list": "encodings"})
    )
    date_order = forms.ChoiceField(choices=[("", "Not set"), *DATE_ORDERS], required=False)
    decimal_mark = forms.ChoiceField(choices=[("", "Not set"), *DECIMAL_MARKS], required=False)
    no_header = forms.BooleanField(
        help_text="The columns are then column_1, column_2 and so on.", required=False
    )
    pad_short_rows = forms.BooleanField(
        help_text="Missing cells at a row's end are empty, and do not fail it.", required=False
    )
    drop_aliases = forms.MultipleChoiceField(
        label="Accepted renames. Tick one to remove it",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    drop_optional = forms.MultipleChoiceField(
        label="Optional columns. Tick one to need it again",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    conditions = {
        "sheet": "kind=,excel",
        "delimiter": "kind=,delimited",
        "header_line": "kind=,delimited,excel",
        "no_header": "kind=,delimited,excel",
        "pad_short_rows": "kind=,delimited",
        "decimal_mark": "kind=,delimited,excel,parquet",
        "encoding": "kind=,delimited,json",
    }

    def __init__(self, data: Any, selection: Selection, sheets: list[str]) -> None:
        initial = dict(selection.format_settings)
        if initial.get("delimiter") == "\t":
            initial["delimiter"] = "tab"
        if initial.get("header_line") == 0:
            initial |= {"header_line": 1, "no_header": True}
        super().__init__(data, initial=initial)
        self.stored = stored = selection.format
        if sheets:
            self.initial = {"kind": "excel", **initial}
            names = dict.fromkeys(filter(None, [*sheets, stored.sheet]))
            choices = [("", "Not set"), *((name, name) for name in names)]
            self.fields["sheet"].widget = forms.Select(choices=choices)
        aliases = [(alias, f"{alias} is read as {name}") for alias, name in stored.aliases]
        optional = [(name, name) for name in stored.optional_columns]
        for name, choices in (("drop_aliases", aliases), ("drop_optional", optional)):
            self.offer(name, choices)
            if not choices:
                del self.fields[name]

    def settings(self) -> dict[str, Any]:
        given, stored = dict(self.cleaned_data), self.stored
        aliases, optional = given.pop("drop_aliases", ()), given.pop("drop_optional", ())
        if given.pop("no_header"):
            given["header_line"] = 0
        if given["sheet"] != stored.sheet and given["header_line"] == stored.header_line:
            # It was found in another sheet.
            given["header_line"] = None
        if not self.applies("decimal_mark"):
            given["decimal_mark"] = ""
        return given | {
            "aliases": [pair for pair in stored.aliases if pair[0] not in aliases],
            "optional_columns": [name for name in stored.optional_columns if name not in optional],
        }


class FormatView(SampledView):
    @cached_property
    def sheets(self) -> list[str]:
        selection = self.dataflow.selection
        # A workbook that waits for its sheet has no format yet.
        if selection.format.kind == "excel" or not selection.format_settings:
            with suppress(ValidationError):
                return sheets_of(selection, actor=self.actor)
        return []

    def form(self, data: Any = None) -> FormatForm:
        return FormatForm(data, self.dataflow.selection, self.sheets)

    def context(self) -> Context:
        return super().context() | {
            "form": self.form(),
            "sample": self.sample,
            "grid": self.sample_grid,
            "source_problem": self.source_problem,
            "needs_sheet": len(self.sheets) > 1 and not self.dataflow.selection.format_settings,
        }

    def save_format(self, form: FormatForm) -> bool:
        selection = self.dataflow.selection
        if form.is_valid():
            with form.reporting():
                try:
                    format, _ = preview_selection(selection, form.settings(), actor=self.actor)
                except ValidationError:
                    # A finished dataflow's format may be meant for files that are yet to come.
                    if self.dataflow.is_draft or not form.cleaned_data["kind"]:
                        raise
                    with source_errors():
                        format = parse_format(selection.format_settings | form.settings())
                change_format(selection, format, actor=self.actor)
        return not form.errors


class DataStep(FormatView, Step, Action):
    template, step = "wizard/data", "data"

    def context(self) -> Context:
        selection = self.dataflow.selection
        if selection.is_upload:
            return super().context() | {"upload": selection.uploads.first()}
        folder = selection.path.rpartition("/")[0] + "/"
        return super().context() | browser(self, selection.account, folder)

    def perform(self) -> HttpResponse:
        posted = self.request.POST
        if "path" in posted:
            change_path(self.dataflow, posted["path"], actor=self.actor)
        elif self.request.FILES or "file" in posted:
            change_upload(self.dataflow, *uploaded_file(self.request), actor=self.actor)
        else:
            form = self.form(posted)
            return self.go_to(self.wanted_step) if self.save_format(form) else self.page(form=form)
        return self.back()

    def back(self) -> HttpResponse:
        return self.go_to("data")


class EditFormat(FormatView):
    get_needs = post_needs = (Permission.MANAGE_SOURCES,)
    template = "dataflow_format"

    def edited(self) -> object:
        return self.dataflow.selection.format_settings

    def submit(self) -> HttpResponse:
        if stale := self.refuse_stale():
            return stale
        form = self.form(self.request.POST)
        if self.save_format(form):
            return self.go("dataflow-format", self.dataflow, saying="The format is saved.")
        return self.page(form=form)
