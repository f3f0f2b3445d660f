"""The data step, and a finished dataflow's format: a preview beside the way to read it."""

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
from apps.sources.selections import preview_selection
from forebay.engine.formats.propose import parse_format

DATE_ORDERS = [("dmy", "Day first"), ("mdy", "Month first")]


class FormatForm(Form):
    kind = forms.ChoiceField(
        label="Format",
        choices=[
            ("", "Detect"),
            ("delimited", "Delimited"),
            ("json", "JSON"),
            ("parquet", "Parquet"),
        ],
        required=False,
    )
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

    conditions = {
        "delimiter": "kind=,delimited",
        "header_line": "kind=,delimited",
        "encoding": "kind=,delimited,json",
    }


class FormatView(SampledView):
    def context(self) -> Context:
        initial = dict(self.dataflow.selection.format_settings)
        if initial.get("delimiter") == "\t":
            initial["delimiter"] = "tab"
        return super().context() | {
            "form": FormatForm(initial=initial),
            "sample": self.sample,
            "grid": self.sample_grid,
            "source_problem": self.source_problem,
        }

    def save_format(self, form: FormatForm) -> bool:
        selection = self.dataflow.selection
        if form.is_valid():
            with form.reporting():
                try:
                    format, _ = preview_selection(selection, form.cleaned_data, actor=self.actor)
                except ValidationError:
                    # A finished dataflow's format may be meant for files that are yet to come.
                    if self.dataflow.is_draft or not form.cleaned_data["kind"]:
                        raise
                    with source_errors():
                        format = parse_format(selection.format_settings | form.cleaned_data)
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
            form = FormatForm(posted)
            return self.go_to(self.wanted_step) if self.save_format(form) else self.page(form=form)
        return self.back()

    def back(self) -> HttpResponse:
        return self.go_to("data")


class EditFormat(FormatView):
    get_needs = post_needs = (Permission.MANAGE_SOURCES,)
    template = "dataflow_format"

    def submit(self) -> HttpResponse:
        form = FormatForm(self.request.POST)
        if self.save_format(form):
            return self.go("dataflow-format", self.dataflow, saying="The format is saved.")
        return self.page(form=form)
