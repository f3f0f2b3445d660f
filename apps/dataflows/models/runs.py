from datetime import datetime, timedelta
from typing import Any

from django.db import models

from apps.dataflows.models.dataflows import Dataflow
from apps.datasets.models import Batch, Counts, FrozenPlan
from apps.jobs.models import Job
from apps.orgs.models import Part, Resource, Scoped
from apps.sources.models import Upload

HAS_FAILURES = models.Q(status="failed") | models.Q(failed__gt=0)


class Report(Counts):
    """What a run or a dry run found."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running", "Processing"
        SUCCESS = "success"
        FAILED = "failed"
        CANCELLED = "cancelled"

    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    bytes_read = models.BigIntegerField(default=0)
    files_already_loaded = models.IntegerField(default=0)
    files_set_aside = models.IntegerField(default=0)
    # There before a start without backfill, or older than a reload's snapshot.
    files_left_out = models.IntegerField(default=0)
    # Still being written, and so left for a later run.
    files_postponed = models.IntegerField(default=0)
    files_without_data = models.IntegerField(default=0)
    # Rows of a table's look-back that were read again and left. They do not count as received.
    rows_already_loaded = models.BigIntegerField(default=0)
    # What a reconciliation found: rows that it had to load, and records whose row is gone.
    rows_missed = models.BigIntegerField(default=0)
    rows_deleted_at_source = models.BigIntegerField(default=0)

    # Source columns that the mapping does not read, that it reads in vain, and that it gained.
    new_columns = models.JSONField(default=list, blank=True)
    vanished_columns = models.JSONField(default=list, blank=True)
    added_columns = models.JSONField(default=list, blank=True)
    # Fields that many values no longer fit: {field: source column}.
    retyped_fields = models.JSONField(default=dict, blank=True)

    class Meta:
        abstract = True

    @property
    def has_ended(self) -> bool:
        return self.status not in (self.Status.QUEUED, self.Status.RUNNING)

    @property
    def percent_read(self) -> int:
        return min(100, 100 * self.bytes_read // self.input_bytes) if self.input_bytes else 0

    @property
    def cause(self) -> str:
        """Why it failed."""
        return str(self.errors[0]["description"]) if self.status == self.Status.FAILED else ""


class DryRun(Resource, Report, FrozenPlan):
    """A dataflow's latest rehearsal. It holds no row values."""

    dataflow = models.OneToOneField(Dataflow, models.CASCADE, related_name="dry_run")
    # Where the first bad rows are, and why: each has _filename, _line and _errors.
    sample = models.JSONField(default=list, blank=True)

    @property
    def findings(self) -> dict[str, Any]:
        names = [field.name for field in Report._meta.fields]
        return {name: getattr(self, name) for name in (*names, "sample")}


class Run(Resource, Report):
    class Step(models.TextChoices):
        COPY = "copy"
        PROMOTION = "promotion"

    class Trigger(models.TextChoices):
        PERSON = "person"
        SCHEDULE = "schedule"
        COMMAND = "command"
        RETRY = "retry"
        # An hour of a stream, from `window_start`. It has no job, and its counts grow.
        STREAM = "stream"

    dataflow = models.ForeignKey(Dataflow, models.PROTECT, related_name="runs")
    trigger = models.CharField(max_length=10, choices=Trigger, default=Trigger.PERSON)
    # The tick that it answers: the first, if several were missed.
    scheduled_for = models.DateTimeField(null=True, blank=True)
    retry_of = models.ForeignKey("self", models.SET_NULL, "retries", null=True, blank=True)
    job = models.OneToOneField(Job, models.SET_NULL, related_name="+", null=True, blank=True)
    window_start = models.DateTimeField(null=True, blank=True)
    started_at = models.DateTimeField(null=True, blank=True)
    completed_at = models.DateTimeField(null=True, blank=True)
    # The only files that it may take. Empty: whatever is new.
    paths = models.JSONField(default=list, blank=True)
    # Set when someone accepts an earlier run's errors, in place of the dataflow's threshold.
    accepted_rate = models.DecimalField(max_digits=5, decimal_places=2, null=True, blank=True)
    # The window that someone chose: of a file's modified time, or of the delta column.
    asked_from = models.DateTimeField(null=True, blank=True)
    asked_until = models.DateTimeField(null=True, blank=True)
    # Whether it loads the whole source again, in place of the dataflow's rows.
    is_resync = models.BooleanField(default=False)
    # Whether it compares the whole table with what was loaded, even if that is not due.
    is_reconciliation = models.BooleanField(default=False)
    # Someone has confirmed that a reload may leave the dataflow with no rows.
    allows_empty = models.BooleanField(default=False)

    # A replay takes open failed rows: of some batches, of all, or those in a corrected file.
    is_replay = models.BooleanField(default=False)
    replayed_batches = models.JSONField(default=list, blank=True)
    is_correction = models.BooleanField(default=False)
    corrections = models.ForeignKey(Upload, models.SET_NULL, "+", null=True, blank=True)

    failed_step = models.CharField(max_length=10, choices=Step, blank=True)
    # The files that made it fail: {path: version}.
    blocked_by = models.JSONField(default=dict, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["sandbox", "-created_at"]),
            models.Index(fields=["sandbox", "-updated_at"]),
            models.Index(fields=["dataflow", "-updated_at"]),
            models.Index(fields=["sandbox", "status", "-created_at"]),
            models.Index(
                fields=["sandbox", "-created_at"], condition=HAS_FAILURES, name="runs_with_failures"
            ),
            # Without statistics, SQLite picks the index that matches most columns.
            models.Index(fields=["sandbox", "dataflow", "-created_at"]),
            models.Index(fields=["sandbox", "dataflow", "status", "-created_at"]),
            models.Index(fields=["dataflow", "status", "-created_at"]),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["dataflow"],
                condition=models.Q(status="running") & ~models.Q(trigger="stream"),
                name="runs_of_a_dataflow_take_turns",
            ),
            models.UniqueConstraint(
                fields=["dataflow"],
                condition=models.Q(status="running", trigger="stream"),
                name="stream_has_one_open_hour",
            ),
        ]

    @property
    def is_stream(self) -> bool:
        return self.trigger == self.Trigger.STREAM

    @property
    def is_completed(self) -> bool:
        """The word for an hour of a stream that has closed with errors. Its status is success."""
        return self.is_stream and self.status == self.Status.SUCCESS and self.failed > 0

    def get_status_display(self) -> str:  # type: ignore[no-redef]
        return "Completed" if self.is_completed else str(self.Status(self.status).label)

    @property
    def batches(self) -> list[Batch]:
        return [link.batch for link in self.batch_links.all()]

    @property
    def next_attempt_at(self) -> datetime | None:
        """While it waits after a passing fault."""
        last = self.attempts.last() if self.status == self.Status.QUEUED else None
        return last.next_at if last else None

    @property
    def duration(self) -> timedelta | None:
        return (
            self.completed_at - self.started_at if self.completed_at and self.started_at else None
        )

    @property
    def portal_path(self) -> str:
        return f"{self.sandbox.portal_path}runs/{self.public_id}/"


class Attempt(Part):
    """One try at a run."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    worker = models.CharField(max_length=300)  # Its host and process id.
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, blank=True)
    # Why it did not succeed, and when the next is due if there is to be one.
    cause = models.TextField(blank=True)
    next_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["run_id", "number"]
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="attempt_is_unique")]

    def __str__(self) -> str:
        return f"Attempt {self.number} of {self.run}"


class RunBatch(Scoped):
    run = models.ForeignKey(Run, models.CASCADE, related_name="batch_links")
    batch = models.OneToOneField(Batch, models.CASCADE, related_name="run_link")

    class Meta:
        verbose_name_plural = "run batches"
        indexes = [models.Index(fields=["sandbox", "run"])]

    def __str__(self) -> str:
        return f"{self.batch} of {self.run}"
