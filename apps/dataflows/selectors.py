from datetime import datetime

from django.db.models import OuterRef, QuerySet, Subquery

from apps.dataflows.models import Dataflow, Run, Schedule


def dataflows() -> QuerySet[Dataflow]:
    """Newest first, with what a list shows and `last_run_id`."""
    latest = Run.objects.filter(dataflow=OuterRef("pk")).order_by("-created_at")
    return (
        Dataflow.objects.select_related(
            "sandbox__organisation",
            "selection__account",
            "target__dataset",
            "mapping__mapping",
            "schedule",
        )
        .annotate(last_run_id=Subquery(latest.values("pk")[:1]))
        .order_by("-created_at")
    )


def last_runs(listed: list[Dataflow]) -> dict[int, Run]:
    """By dataflow's pk, for dataflows that `dataflows()` gave."""
    found = Run.objects.filter(pk__in=[vars(dataflow)["last_run_id"] for dataflow in listed])
    return {run.dataflow_id: run for run in found.select_related("sandbox__organisation")}


def runs() -> QuerySet[Run]:
    """Newest first, with what a list shows."""
    return Run.objects.select_related(
        "sandbox__organisation", "dataflow__selection__account", "dataflow__target__dataset"
    ).order_by("-created_at")


def loads_from(dataflow: Dataflow) -> datetime | None:
    """With backfill off, the time before which only a chosen window is loaded."""
    schedule = Schedule.objects.filter(dataflow=dataflow.pk).first()
    return schedule.boundary if schedule else None


def schedule_of(dataflow: Dataflow) -> Schedule | None:
    return Schedule.objects.filter(dataflow=dataflow.pk).exclude(frequency="").first()


def active_runs() -> QuerySet[Run]:
    return Run.objects.filter(status__in=[Run.Status.QUEUED, Run.Status.RUNNING])


def latest_file(dataflow: Dataflow) -> str:
    """The path that shows what its source is like now: what blocks it, or else what came last."""
    run = dataflow.runs.filter(input_files__gt=0, is_replay=False).order_by("-created_at").first()
    if not run:
        return ""
    last = (each.path for batch in run.batches for each in batch.inputs.reverse()[:1])
    return str(next(iter(run.blocked_by), None) or next(last, ""))
