"""What a worker does every second, beside running tasks."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from apps.jobs.events import Event
from apps.jobs.models import Job, Worker
from apps.jobs.services import WORKER_SILENCE, dispatch, due_jobs, reap, schedule_periodic

# A job still unclaimed this long after its dispatch may have lost its task.
REDISPATCH_AFTER = timedelta(seconds=60)

ticked: Event[datetime] = Event()


def tick(worker: str) -> None:
    now = timezone.now()
    if not Worker.objects.filter(name=worker, seen_at__gt=now - WORKER_SILENCE / 3).exists():
        Worker.objects.update_or_create(name=worker, defaults={"seen_at": now})
        schedule_periodic()
    reap()
    ticked.publish(now)
    waiting = Q(dispatched_at=None) | Q(dispatched_at__lt=now - REDISPATCH_AFTER)
    for job_id in due_jobs().filter(waiting, is_inline=False).values_list("pk", flat=True)[:500]:
        dispatch(job_id)


def recall_tasks() -> None:
    """Has every waiting job dispatched again, since a cluster that died took some tasks with it."""
    Job.objects.filter(state=Job.State.QUEUED).update(dispatched_at=None)


def sign_off(worker: str) -> None:
    Worker.objects.filter(name=worker).delete()
