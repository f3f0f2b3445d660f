from django.db import models

from apps.dataflows.models.dataflows import Dataflow
from apps.datasets.models import BatchInput
from apps.orgs.models import Scoped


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
