"""Datasets: the list, one dataset, its download, and reverting a batch."""

import tempfile
from functools import cached_property
from typing import Any, cast, get_args

from django import forms
from django.conf import settings
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import FileResponse, HttpResponse

from apps.dataflows.models import Dataflow
from apps.datasets.models import Batch, Dataset
from apps.datasets.revert import revert_batch, revert_refusal
from apps.datasets.services import preview_dataset, read_dataset
from apps.orgs.permissions import Permission
from apps.portal.base import Context, SandboxView
from apps.portal.forms import Form
from apps.portal.grids import Grid
from forebay.engine.errors import Failure
from forebay.engine.export import ExportFormat, export


def _datasets() -> QuerySet[Dataset]:
    return Dataset.objects.select_related("schema", "table").order_by("name", "pk")


class Datasets(SandboxView):
    get_needs = (Permission.VIEW_DATASETS,)
    template = section = "datasets"

    def context(self) -> Context:
        return self.paged(_datasets())


class DatasetView(SandboxView):
    get_needs = (Permission.VIEW_DATASETS,)
    section = "datasets"

    @cached_property
    def dataset(self) -> Dataset:
        return self.find(_datasets(), "dataset")


class DatasetPage(DatasetView):
    template = "dataset"

    def context(self) -> Context:
        dataset = self.dataset
        batches = dataset.batches.select_related("run_link__run").order_by("-pk")
        context = self.paged(batches.defer("schema", "mapping"), 20) | {
            "dataset": dataset,
            "dataflows": Dataflow.objects.filter(target__dataset=dataset).order_by("name"),
        }
        try:
            return context | {"grid": Grid.of(preview_dataset(dataset, actor=self.actor))}
        except Failure as failure:
            return context | {"preview_failure": failure.message}


class Download(DatasetView):
    def show(self) -> FileResponse:
        dataset, format = self.dataset, self.request.GET.get("format", "csv")
        if format not in get_args(ExportFormat):
            raise BadRequest
        batches = read_dataset(dataset, actor=self.actor)
        # Written whole first, so that a failure gives a message and never a short file.
        file = tempfile.TemporaryFile(dir=settings.FOREBAY_HOME)  # noqa: SIM115 (the reply closes it)
        try:
            export(batches, dataset.schema.root, cast(ExportFormat, format), file, spreadsheet=True)
            file.seek(0)
        except BaseException:
            file.close()
            raise
        return FileResponse(file, as_attachment=True, filename=f"{dataset.slug}.{format}")


class RevertForm(Form):
    reload = forms.ChoiceField(
        label="Load the same source data again?",
        choices=[
            ("yes", "Yes, the dataflow's next run takes these files again"),
            ("no", "No, leave these files out unless they change"),
        ],
        widget=forms.RadioSelect,
    )

    def __init__(self, data: Any, batch: Batch) -> None:
        super().__init__(data)
        if batch.replays_id:
            del self.fields["reload"]


class Revert(SandboxView):
    get_needs = post_needs = (Permission.MANAGE_DATASETS,)
    template, section = "revert", "datasets"

    @cached_property
    def batch(self) -> Batch:
        return self.find(Batch.objects.select_related("dataset"), "batch")

    def context(self) -> Context:
        batch = self.batch
        return {"batch": batch, "refusal": revert_refusal(batch), "form": RevertForm(None, batch)}

    def submit(self) -> HttpResponse:
        form = RevertForm(self.request.POST, self.batch)
        if form.is_valid():
            again = form.cleaned_data.get("reload") == "yes"
            with form.reporting():
                revert_batch(self.batch, reload_source=again, actor=self.actor)
                return self.go("dataset", self.batch.dataset, saying="The batch is reverted.")
        return self.page(form=form)
