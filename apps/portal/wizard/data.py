"""The data step: a preview beside what to read, and how."""

from contextlib import suppress
from functools import cached_property

from django.core.exceptions import ValidationError
from django.http import HttpResponse, QueryDict

from apps.dataflows.drafts import change_format, change_path, change_upload
from apps.portal.base import Action, Context
from apps.portal.forms import uploaded_file
from apps.portal.streams import how_to_send
from apps.portal.wizard.format import DATE_ORDERS, DECIMAL_MARKS, FormatForm
from apps.portal.wizard.rows import RowsForm
from apps.portal.wizard.sample import SampleForm
from apps.portal.wizard.steps import EditStep, SampledView, Step
from apps.portal.wizard.tree import tree
from apps.sources.accounts import source_errors
from apps.sources.listing import matches
from apps.sources.selections import preview_selection, sheets_of
from apps.streams import drafts
from forebay.connectors.wildcards import unescape
from forebay.engine.formats.propose import parse_format

__all__ = ["DATE_ORDERS", "DECIMAL_MARKS"]


class DataView(SampledView):
    @cached_property
    def sheets(self) -> list[str]:
        selection = self.dataflow.selection
        # A workbook that waits for its sheet has no format yet.
        if selection.format.kind == "excel" or not selection.format_settings:
            with suppress(ValidationError):
                return sheets_of(selection, actor=self.actor)
        return []

    def form(self, data: QueryDict | None = None) -> FormatForm | RowsForm | None:
        """None for a table that cannot be reached."""
        if not self.dataflow.selection.is_table:
            return FormatForm(data, self.dataflow.selection, self.sheets)
        return RowsForm(data, self.dataflow, self.table) if self.table else None

    def context(self) -> Context:
        selection = self.dataflow.selection
        shown = super().context() | {
            "form": self.form(),
            "sample": self.sample,
            "grid": self.sample_grid,
            "source_problem": self.source_problem,
            "needs_sheet": not selection.format_settings and len(self.sheets) > 1,
        }
        if selection.is_stream:
            shown["sample_form"] = SampleForm()
        if selection.is_pattern:
            with suppress(ValidationError):
                shown["matches"] = matches(selection.account, selection.path, actor=self.actor)
        return shown

    def paste(self, route: str) -> HttpResponse:
        if (form := SampleForm(self.request.POST)).is_valid():
            with form.reporting():
                drafts.paste_sample(self.dataflow, form.cleaned_data["sample"], actor=self.actor)
                return self.go(route, self.dataflow)
        return self.page(sample_form=form)

    def save(self, form: FormatForm | RowsForm | None) -> bool:
        if isinstance(form, FormatForm):
            return self._save_format(form)
        if form and form.is_valid():
            with form.reporting():
                form.save(self.actor)
                return True
        return False

    def _save_format(self, form: FormatForm) -> bool:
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


class DataStep(DataView, Step, Action):
    template, step = "wizard/data", "data"

    def context(self) -> Context:
        selection = self.dataflow.selection
        if selection.is_upload:
            return super().context() | {"upload": selection.uploads.first()}
        if selection.is_stream:
            sending = how_to_send(self, self.dataflow)
            return (
                super().context() | sending | {"is_listening": drafts.is_listening(self.dataflow)}
            )
        chosen = selection.path if selection.is_table else unescape(selection.path)
        return super().context() | tree(self, selection.account, chosen) | {"chosen": chosen}

    def perform(self) -> HttpResponse:
        posted = self.request.POST
        if self.dataflow.selection.is_stream and (answer := self._get_sample()):
            return answer
        if "path" in posted:
            self._change_path(posted["path"] or posted.get("typed", ""))
        elif self.request.FILES or "file" in posted:
            change_upload(self.dataflow, *uploaded_file(self.request), actor=self.actor)
        else:
            form = self.form(posted)
            return self.go_to(self.wanted_step) if self.save(form) else self.page(form=form)
        return self.back()

    def _get_sample(self) -> HttpResponse | None:
        """None if there is one, and the step's own form was sent."""
        posted, draft = self.request.POST, self.dataflow
        if "listen" in posted:
            drafts.listen_for_sample(draft, actor=self.actor)
        elif posted.get("sample"):
            return self.paste("draft-data")
        elif "take" in posted:
            drafts.take_received_sample(draft, actor=self.actor)
            if "HX-Request" in self.request.headers:
                is_over = not drafts.is_listening(draft)
                return HttpResponse(
                    status=204, headers={"HX-Redirect": self.request.path} if is_over else {}
                )
        elif "kind" in posted and draft.selection.uploads.exists():
            return None
        else:
            raise ValidationError("Paste a sample, or send one, to build the mapping from.")
        return self.back()

    def _change_path(self, path: str) -> None:
        selection, answers = self.dataflow.selection, self.dataflow.answers
        before = selection.path
        change_path(self.dataflow, path, actor=self.actor)
        if selection.path == before:
            return
        # These were answered for the other data.
        if "dated_file" in answers:
            self.remember(dated_file="")
        if selection.is_table and "details" in answers:
            self.remember(details=answers["details"] | {"key": self.primary_key}, loading=None)

    def back(self) -> HttpResponse:
        return self.go_to("data")


class EditData(DataView, EditStep):
    template, step = "dataflow_format", "data"

    def edited(self) -> object:
        selection = self.dataflow.selection
        return selection.format_settings, selection.columns, selection.condition

    def submit(self) -> HttpResponse:
        if self.request.POST.get("sample") and self.dataflow.selection.is_stream:
            return self.paste("dataflow-format")
        if stale := self.refuse_stale():
            return stale
        if self.save(form := self.form(self.request.POST)):
            saved = "choice of rows" if self.dataflow.selection.is_table else "format"
            return self.go("dataflow-format", self.dataflow, saying=f"The {saved} is saved.")
        return self.page(form=form)


class Edit(EditStep):
    post_needs, step = None, "data"

    def show(self) -> HttpResponse:
        return self.go("dataflow-format", self.dataflow)
