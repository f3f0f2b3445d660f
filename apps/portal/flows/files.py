"""A dataflow's files: what has become of each, and what can be done about it."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from apps.dataflows.file_history import FileState
from apps.dataflows.files import list_dataflow_files, load_file_again, set_file_aside
from apps.portal.base import Context, path_to
from apps.portal.dataflows import RunNow
from apps.portal.flows.tabs import DataflowTab
from apps.portal.forms import Form


class FileFilters(Form):
    search = forms.CharField(label="Search by path", required=False, max_length=200)
    state = forms.ChoiceField(choices=FileState.choices, required=False)


class Files(DataflowTab):
    template = "flows/files"

    def respond(self) -> HttpResponseBase:
        is_table = self.dataflow.selection.is_table
        return self.go("dataflow", self.dataflow) if is_table else self.page()

    def context(self) -> Context:
        form = FileFilters(self.request.GET)
        problems = [f"{each.label}: {problem}" for each in form for problem in each.errors]
        files = list_dataflow_files(self.dataflow, actor=self.actor, **form.cleaned_data)
        state = form.cleaned_data.get("state", "")
        return {
            **self.heading(),
            **self.paged(cast(QuerySet[Any], [] if problems else files), 25),
            "files": files,
            "state": state,
            "total": sum(files.counts.values()),
            "counts": [(each, n) for each, n in files.counts.items() if n or each == state],
            "filters": [form["search"]],
            "kept_filters": [("state", state)] if state else [],
            "filter_problems": problems,
            "is_filtered": form.has_changed(),
        }


class FileAction(RunNow):
    """The path comes in the address, where a browser leaves its line breaks alone."""

    @property
    def file(self) -> str:
        return self.request.GET.get("path", "")

    def back(self) -> HttpResponse:
        view = self.request.GET.copy()
        view.pop("path", None)
        files = path_to(self.sandbox, "dataflow-files", self.dataflow)
        return redirect(f"{files}?{view.urlencode()}".removesuffix("?"))


class SetFileAside(FileAction):
    def perform(self) -> HttpResponse:
        set_file_aside(self.dataflow, self.file, actor=self.actor)
        messages.success(self.request, f"Runs leave out {self.file} until it changes.")
        return self.back()


class LoadFileAgain(FileAction):
    def perform(self) -> HttpResponse:
        return self.go("run", load_file_again(self.dataflow, self.file, actor=self.actor))
