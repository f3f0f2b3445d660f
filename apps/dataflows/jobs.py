from datetime import datetime

from apps.dataflows import execution
from apps.dataflows.loading import load_source
from apps.dataflows.models import DryRun
from apps.dataflows.rehearsal import rehearse
from apps.dataflows.replaying import replay_rows
from apps.jobs.kinds import JobKind
from apps.jobs.lease import Lease
from apps.jobs.models import Job
from forebay.engine.errors import Failure


class ExecuteRun(JobKind):
    name = "dataflows.run"
    # Long enough for a database to restart or fail over.
    backoff = (2, 10, 30, 60, 120, 300)

    def run(self, lease: Lease) -> None:
        load_source(execution.begin(self.subject_id, lease), lease)

    def attempt_failed(self, job: Job, failure: Failure, next_at: datetime | None) -> None:
        execution.note_failed_attempt(self.subject_id, job, failure.message, next_at)

    def give_up(self, failure: Failure) -> None:
        execution.abandon(self.subject_id, failure)


class ExecuteReplay(ExecuteRun):
    name = "dataflows.replay"

    def run(self, lease: Lease) -> None:
        replay_rows(execution.begin(self.subject_id, lease), lease)


class ExecuteDryRun(JobKind):
    """A newer dry run of the dataflow deletes this one's row, which leaves it nothing to write."""

    name = "dataflows.dry_run"
    backoff = (2,)

    def run(self, lease: Lease) -> None:
        row = DryRun.objects.filter(pk=self.subject_id)
        if row.update(status=DryRun.Status.RUNNING):
            report = row.get()
            rehearse(report, report.dataflow, report.plan, lease.touch, row.update)
            row.update(**report.findings)

    def give_up(self, failure: Failure) -> None:
        row = DryRun.objects.filter(pk=self.subject_id)
        if report := row.first():
            execution.note_failure(report, report.dataflow, failure)
            row.update(**report.findings)
