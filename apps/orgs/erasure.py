"""Erases what was in sandboxes that have been reset or deleted."""

from datetime import timedelta

from django.apps import apps
from django.db import models, transaction
from django.utils import timezone

from apps.jobs.events import Event
from apps.jobs.kinds import JobKind
from apps.jobs.lease import Lease
from apps.jobs.models import Job
from apps.jobs.services import cancel
from apps.orgs.models import Sandbox, Scoped

# A sandbox's rows are gone, and what it has outside the database must follow. Published outside
# any transaction, and more than once.
sandbox_emptied: Event[Sandbox] = Event()

# A run or an upload that was under way may write a file after the first pass, so passes go on.
STRAGGLERS = timedelta(days=1)


class EraseSandboxes(JobKind):
    """Every step can be done twice, so an attempt that is killed is simply made again."""

    name = "orgs.erase"
    backoff = (1, 5, 30, 120)
    every = timedelta(minutes=15)

    def run(self, lease: Lease) -> None:
        for sandbox in Sandbox.with_ended.exclude(ended_at=None).order_by("-ended_at"):
            lease.touch()
            with transaction.atomic():
                end_jobs(sandbox)
                _delete_rows(sandbox)
                Job.objects.filter(sandbox_id=sandbox.pk).delete()
            sandbox_emptied.publish(sandbox)
            if sandbox.ended_at and sandbox.ended_at < timezone.now() - STRAGGLERS:
                sandbox.delete()


def end_jobs(sandbox: Sandbox) -> None:
    """A running attempt loses its lease, so it stops and can commit nothing."""
    for job in Job.objects.filter(sandbox_id=sandbox.pk, state__in=Job.PENDING):
        cancel(job.pk)


def _delete_rows(sandbox: Sandbox) -> None:
    every = apps.get_models(include_auto_created=True)
    scoped = [model for model in every if issubclass(model, Scoped)]
    # First the tables of many-to-many fields, which name their sandbox only through another row.
    for model in (model for model in every if model._meta.auto_created):
        for field in model._meta.concrete_fields:
            if field.related_model in scoped:
                _delete(model, {f"{field.name}__sandbox": sandbox})
    for model in scoped:
        _delete(model, {"sandbox": sandbox})


def _delete(model: type[models.Model], filters: dict[str, Sandbox]) -> None:
    # A plain DELETE. Django's own would load the rows and stop at PROTECT, while the database
    # checks foreign keys only at the commit, so neither order nor cycles matter.
    rows = model._base_manager.filter(**filters)
    rows._raw_delete(rows.db)
