from django.db import models
from django.utils import timezone

from apps.datasets.models.batches import Batch
from apps.jobs.models import Job
from apps.orgs.models import Scoped


class BatchUpload(Scoped):
    """What a batch with no dataflow has in place of a run."""

    batch = models.OneToOneField(Batch, models.CASCADE, related_name="upload")
    # Null until the batch is completed.
    job = models.ForeignKey(Job, models.SET_NULL, "+", null=True, blank=True)
    # False: the batch's mapping is made by matching names.
    is_mapped = models.BooleanField(default=False)
    # The batches that it is to take the place of.
    predecessors = models.JSONField(default=list, blank=True)
    # When its sender last did something, and when it was completed.
    touched_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"Upload {self.pk}"


class UploadedFile(Scoped):
    upload = models.ForeignKey(BatchUpload, models.CASCADE, related_name="files")
    path = models.CharField(max_length=500)
    # Null until a part has stated it, or the file is complete.
    size = models.BigIntegerField(null=True, blank=True)
    is_complete = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upload", "path"], name="one_file_a_path")]

    def __str__(self) -> str:
        return self.path


class UploadedPart(Scoped):
    """Bytes in the lake. One that has no file is still arriving, or is the sweeper's."""

    file = models.ForeignKey(UploadedFile, models.SET_NULL, "parts", null=True, blank=True)
    key = models.CharField(max_length=300, unique=True)
    start = models.BigIntegerField(default=0)
    size = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.key
