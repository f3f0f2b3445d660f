from datetime import timedelta
from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from apps.datasets.models import Batch, BatchInput, Counts, Dataset, FrozenPlan
from apps.jobs.models import Job
from apps.orgs.models import NamedResource, Resource, Scoped
from apps.orgs.models.fields import OrderedJSONField
from apps.sources.models import Selection, Upload


class Mapping(Resource):
    """Rules that make records from source rows. Each change is a new version."""

    id_digits = 32

    # Made by matching names, so it may follow its schema when that gains a field.
    is_automatic = models.BooleanField(default=False)


class MappingVersion(Scoped):
    mapping = models.ForeignKey(Mapping, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    rules = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["mapping", "number"], name="mapping_version_is_unique")
        ]

    def __str__(self) -> str:
        return f"{self.mapping} version {self.number}"


class Target(Resource):
    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="targets")

    def __str__(self) -> str:
        return str(self.dataset)


class Dataflow(NamedResource):
    class State(models.TextChoices):
        DRAFT = "draft"
        ENABLED = "enabled"

    class OnChange(models.TextChoices):
        ADD = "add", "Add its rows to those of the earlier version"
        REPLACE = "replace", "Replace the rows of the earlier version"

    state = models.CharField(max_length=10, choices=State, default=State.DRAFT)
    selection = models.ForeignKey(Selection, models.PROTECT, related_name="dataflows")
    target = models.ForeignKey(Target, models.PROTECT, "dataflows", null=True, blank=True)
    mapping = models.ForeignKey(MappingVersion, models.PROTECT, "+", null=True, blank=True)
    # The most bad rows that a batch may have, in percent. Null: partial ingestion is off.
    error_threshold = models.DecimalField(
        max_digits=5,
        decimal_places=2,
        null=True,
        blank=True,
        validators=[MinValueValidator(0), MaxValueValidator(100)],
    )
    diagnostics = models.BooleanField(default=True)
    on_change = models.CharField(max_length=10, choices=OnChange, blank=True)
    row_filter = models.TextField(blank=True)
    # Whether a calculated field that fails gives null and a warning, rather than fail its row.
    allows_warnings = models.BooleanField(default=False)
    adds_new_columns = models.BooleanField(default=False)
    # New columns that someone asked for, until a run has added them: {column: whether hashed}.
    columns_to_add = models.JSONField(default=dict, blank=True)
    # Source columns that were seen and left out on purpose, so that runs report only new ones.
    known_columns = models.JSONField(default=list, blank=True)
    # A draft's answers so far.
    answers = OrderedJSONField(default=dict, blank=True)

    class Meta(NamedResource.Meta):
        constraints = [
            *NamedResource.Meta.constraints,
            models.CheckConstraint(
                condition=models.Q(state="draft")
                | models.Q(target__isnull=False, mapping__isnull=False),
                name="published_dataflow_is_whole",
            ),
        ]

    @property
    def is_draft(self) -> bool:
        return self.state == self.State.DRAFT

    @property
    def dataset(self) -> Dataset:
        assert self.target, "A draft has no dataset."
        return self.target.dataset

    @property
    def rules(self) -> list[dict[str, str]]:
        return list(self.mapping.rules) if self.mapping else []


class Report(Counts):
    """What a run or a dry run found."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running", "Processing"
        SUCCESS = "success"
        FAILED = "failed"

    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    bytes_read = models.BigIntegerField(default=0)
    files_already_loaded = models.IntegerField(default=0)
    files_set_aside = models.IntegerField(default=0)
    files_without_data = models.IntegerField(default=0)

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
        return self.status in (self.Status.SUCCESS, self.Status.FAILED)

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

    dataflow = models.ForeignKey(Dataflow, models.PROTECT, related_name="runs")
    job = models.OneToOneField(Job, models.SET_NULL, related_name="+", null=True, blank=True)
    window_start = models.DateTimeField(null=True, blank=True)
    started_at = models.DateTimeField(null=True, blank=True)
    completed_at = models.DateTimeField(null=True, blank=True)
    # The only files that it may take. Empty: whatever is new.
    paths = models.JSONField(default=list, blank=True)
    # Set when someone accepts an earlier run's errors, in place of the dataflow's threshold.
    accepted_rate = models.DecimalField(max_digits=5, decimal_places=2, null=True, blank=True)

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
            models.Index(fields=["dataflow", "-created_at"]),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["dataflow"],
                condition=models.Q(status="running"),
                name="runs_of_a_dataflow_take_turns",
            )
        ]

    @property
    def batches(self) -> list[Batch]:
        return [link.batch for link in self.batch_links.all()]

    @property
    def duration(self) -> timedelta | None:
        return (
            self.completed_at - self.started_at if self.completed_at and self.started_at else None
        )

    @property
    def portal_path(self) -> str:
        return f"{self.sandbox.portal_path}runs/{self.public_id}/"


class RunBatch(Scoped):
    run = models.ForeignKey(Run, models.CASCADE, related_name="batch_links")
    batch = models.OneToOneField(Batch, models.CASCADE, related_name="run_link")

    class Meta:
        verbose_name_plural = "run batches"

    def __str__(self) -> str:
        return f"{self.batch} of {self.run}"


class LedgerEntry(Scoped):
    """A version of a file that a dataflow has loaded or, with no input, has set aside."""

    dataflow = models.ForeignKey(Dataflow, models.CASCADE, related_name="ledger")
    path = models.TextField()
    version = models.TextField()
    digest = models.TextField()
    # Someone has asked for this version to be loaded again, in place of its rows.
    is_stale = models.BooleanField(default=False)
    input = models.OneToOneField(
        BatchInput, models.CASCADE, related_name="+", null=True, blank=True
    )

    class Meta:
        verbose_name_plural = "ledger entries"

    def __str__(self) -> str:
        return self.path
