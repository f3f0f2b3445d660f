"""A log line as each run starts and ends, and its id on every line in between."""

import logging
from contextlib import suppress
from typing import Any

from django.db import Error, transaction
from django.dispatch import receiver
from django_q.signals import pre_execute

from apps.dataflows.execution import run_ended, run_started
from apps.dataflows.models import Run
from apps.jobs.scope import every_sandbox
from forebay.logs import working_on

logger = logging.getLogger("forebay.runs")


@receiver(pre_execute)
def name_the_run(task: dict[str, Any], **_: Any) -> None:
    """A worker's task is given only its job's id."""
    working_on.set(None)
    with suppress(Error), every_sandbox():  # The job has yet to enter its sandbox.
        for run in Run.objects.filter(job__in=task["args"]).values_list("public_id", flat=True):
            working_on.set({"run": run})


@run_started.listen
def log_start(run: Run) -> None:
    _log("Run started", run, {"trigger": str(run.trigger)})


@run_ended.listen
def log_end(run: Run) -> None:
    counts = ("received", "ingested", "failed", "skipped", "warnings")
    outcome = {
        "status": str(run.status),
        "seconds": round(run.duration.total_seconds(), 3) if run.duration else 0,
        **{name: getattr(run, name) for name in counts},
        "errors": [error["code"] for error in run.errors],
    }
    _log("Run ended", run, outcome)


def _log(message: str, run: Run, facts: dict[str, Any]) -> None:
    if run.trigger == Run.Trigger.COMMAND:
        return  # A command reports its own run.
    names = {"run": run.public_id, "dataflow": run.dataflow.public_id, "sandbox": str(run.sandbox)}
    # Only once it is so: a commit can still fail.
    transaction.on_commit(lambda: logger.info(message, extra={"facts": names | facts}), robust=True)
