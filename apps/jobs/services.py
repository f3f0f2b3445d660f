"""Queues jobs, and runs each exactly once at a time."""

import logging
import time
import uuid
from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from apps.jobs.kinds import KINDS, JobKind, NotYet
from apps.jobs.lease import Lease, LeaseLost, lease_end
from apps.jobs.models import Job, Worker
from apps.jobs.scope import scope
from forebay.engine.errors import Failure

logger = logging.getLogger(__name__)

WORKER_SILENCE = timedelta(seconds=15)
_INTERRUPTED = "The work was interrupted."


def enqueue(kind: type[JobKind], subject_id: int, *, sandbox_id: int, inline: bool = False) -> Job:
    """Call it in the transaction that causes the job. An inline job is left to `run_inline`."""
    job = Job.objects.create(
        kind=kind.name,
        subject_id=subject_id,
        sandbox_id=sandbox_id,
        # Only the command that made an inline job has the environment to attempt it.
        max_attempts=1 if inline else len(kind.backoff) + 1,
        dispatched_at=timezone.now() if inline else None,
    )
    if not inline and worker_is_alive():
        # If this is lost, the worker's tick finds the job.
        transaction.on_commit(lambda: dispatch(job.pk), robust=True)
    return job


def worker_is_alive() -> bool:
    return Worker.objects.filter(seen_at__gt=timezone.now() - WORKER_SILENCE).exists()


def dispatch(job_id: int) -> None:
    from django_q.tasks import async_task  # Slow to import, and most commands never need it.

    with transaction.atomic():
        Job.objects.filter(pk=job_id).update(dispatched_at=timezone.now())
        async_task("apps.jobs.services.execute", job_id)


def due_jobs() -> QuerySet[Job]:
    return Job.objects.filter(state=Job.State.QUEUED, due_at__lte=timezone.now()).order_by("pk")


def execute(job_id: int) -> None:
    """Makes one attempt at a job, unless it is not due or someone else has claimed it."""
    token = uuid.uuid4().hex
    claim = {"state": Job.State.RUNNING, "lease": token, "lease_until": lease_end()}
    if not due_jobs().filter(pk=job_id).update(attempts=F("attempts") + 1, **claim):
        return
    job = Job.objects.get(pk=job_id)
    job.lease = token
    lease = Lease(job)
    try:
        with scope(job.sandbox_id), lease.renewing():
            _work_of(job).run(lease)
        lease.held.update(state=Job.State.DONE, lease="", ended_at=timezone.now())
    except LeaseLost:
        logger.warning("%s was taken from this attempt", job)
    except NotYet:
        _requeue(lease.held, 1, attempts=F("attempts") - 1)
    except Failure as failure:
        _fail(job, lease.held, failure)
    except Exception as error:
        logger.exception("%s met an unexpected error", job)
        message = f"Forebay met an unexpected {type(error).__name__}. The server's log has more."
        _fail(job, lease.held, Failure(message))
    except BaseException:
        _fail(job, lease.held, Failure(_INTERRUPTED, passing=True))
        raise


def reap() -> None:
    """Takes jobs away from attempts that have stopped renewing their lease."""
    lapsed = Job.objects.filter(state=Job.State.RUNNING, lease_until__lt=timezone.now())
    for job in lapsed:
        message = "The process doing the work was stopped or stopped responding."
        _fail(job, lapsed.filter(pk=job.pk, lease=job.lease), Failure(message, passing=True))


def schedule_periodic() -> None:
    pending = Job.objects.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING])
    for kind in KINDS.values():
        if kind.every and not pending.filter(kind=kind.name).exists():
            Job.objects.create(kind=kind.name, max_attempts=1, due_at=timezone.now() + kind.every)


def run_inline(job: Job) -> None:
    """Does a job in this process, waiting for its turn, and then the errands that are due."""
    waiting = Job.objects.filter(pk=job.pk, state=Job.State.QUEUED)
    try:
        while not job.has_ended:
            reap()
            execute(job.pk)
            job.refresh_from_db()
            if not job.has_ended:
                waiting.update(dispatched_at=timezone.now())
                time.sleep(0.2)
    except KeyboardInterrupt:
        _fail(job, waiting, Failure(_INTERRUPTED))
        raise
    if not worker_is_alive():
        errands = [name for name, kind in KINDS.items() if kind.is_errand]
        for errand in due_jobs().filter(kind__in=errands):
            execute(errand.pk)
        schedule_periodic()


@transaction.atomic
def _fail(job: Job, held: QuerySet[Job], failure: Failure) -> None:
    if failure.passing and job.attempts < job.max_attempts:
        _requeue(held, KINDS[job.kind].backoff[job.attempts - 1], error=failure.message)
    elif held.update(
        state=Job.State.FAILED, lease="", ended_at=timezone.now(), error=failure.message
    ):
        with scope(job.sandbox_id):
            _work_of(job).give_up(failure)


def _requeue(held: QuerySet[Job], seconds: float, **changes: object) -> None:
    due_at = timezone.now() + timedelta(seconds=seconds)
    held.update(state=Job.State.QUEUED, lease="", due_at=due_at, dispatched_at=None, **changes)


def _work_of(job: Job) -> JobKind:
    return KINDS[job.kind](job.subject_id or 0)
