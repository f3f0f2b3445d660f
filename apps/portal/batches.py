"""One batch, reverting it, and what lists of batches share."""

from functools import cached_property
from typing import Any

from django import forms
from django.db.models import F, QuerySet
from django.http import HttpResponse

from apps.dataflows.models import RunBatch
from apps.datasets.models import Batch, Dataset
from apps.datasets.revert import revert_batch, revert_refusal
from apps.orgs.permissions import Permission
from apps.portal.base import Context, SandboxView
from apps.portal.forms import Form

FILES_SHOWN = 100


def batch_list() -> QuerySet[Batch]:
    """Newest first, without the frozen plan, which can be large."""
    shown = ("public_id", "created_at", "status", "received", "ingested", "failed", "input_bytes")
    return Batch.objects.only(*shown, "dataset", "replays").order_by("-created_at")


def with_runs(batches: list[Batch]) -> list[Context]:
    """For parts/batches.html. Looked up for one page, so that the list's own query has no join."""
    links = Batch.objects.filter(pk__in=[batch.pk for batch in batches]).values(
        "pk", id_of_run=F("run_link__run__public_id"), dataflow=F("run_link__run__dataflow__name")
    )
    runs = {link["pk"]: link for link in links if link["id_of_run"]}
    datasets = Dataset.objects.only("name", "public_id").in_bulk({b.dataset_id for b in batches})
    return [
        {"batch": batch, "dataset": datasets.get(batch.dataset_id), "run": runs.get(batch.pk)}
        for batch in batches
    ]


class BatchView(SandboxView):
    section = "datasets"

    @cached_property
    def batch(self) -> Batch:
        return self.find(Batch.objects.select_related("dataset"), "batch")


class BatchPage(BatchView):
    get_needs = (Permission.VIEW_DATASETS,)
    template = "batch"

    def context(self) -> Context:
        batch = self.batch
        link = RunBatch.objects.filter(batch=batch).select_related("run__dataflow").first()
        return {
            "batch": batch,
            "run": link and link.run,
            # A dataflow's paths belong to its source.
            "files": (not link or self.may(Permission.VIEW_SOURCES))
            and batch.inputs.order_by("-rejected", "number")[:FILES_SHOWN],
        }


class RevertForm(Form):
    reload = forms.ChoiceField(
        label="Load the same source data again?",
        choices=[
            ("yes", "Yes, the dataflow's next run takes this data again"),
            ("no", "No, leave this data out unless it changes"),
        ],
        widget=forms.RadioSelect,
    )

    def __init__(self, data: Any, batch: Batch) -> None:
        super().__init__(data)
        if batch.replays_id or not RunBatch.objects.filter(batch=batch).exists():
            del self.fields["reload"]


class Revert(BatchView):
    get_needs = post_needs = (Permission.MANAGE_DATASETS,)
    template = "revert"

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
