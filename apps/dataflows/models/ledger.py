from django.db import models

from apps.dataflows.models.dataflows import Dataflow
from apps.datasets.models import BatchInput
from apps.orgs.models import Part


class LedgerEntry(Part):
    """What a dataflow knows of one version of a file. Only a loaded one has an input."""

    class Kind(models.TextChoices):
        LOADED = "loaded"
        SET_ASIDE = "set_aside"
        LEFT_OUT = "left_out"  # It was there before a start without backfill.
        ASKED = "asked"  # Someone wants it loaded, whatever has become of it.
        TRIED = "tried"  # An attempt meant to load it. The digest names the run.
        # Of no file. Its version says whether all that was there before the start is now known.
        BACKLOG = "backlog"

    dataflow = models.ForeignKey(Dataflow, models.CASCADE, related_name="ledger")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.SET_ASIDE)
    path = models.TextField()
    version = models.TextField()
    digest = models.TextField()
    size = models.BigIntegerField(null=True, blank=True)
    modified = models.DateTimeField(null=True, blank=True)
    # Someone has asked for this version to be loaded again, in place of its rows.
    is_stale = models.BooleanField(default=False)
    input = models.OneToOneField(
        BatchInput, models.CASCADE, related_name="+", null=True, blank=True
    )

    class Meta:
        verbose_name_plural = "ledger entries"

    def __str__(self) -> str:
        return self.path
