from django.db import models

from apps.dataflows.models.dataflows import Dataflow
from apps.datasets.models import Table
from apps.orgs.models import Scoped


class Cursor(Scoped):
    """How far a dataflow has loaded its table."""

    dataflow = models.OneToOneField(Dataflow, models.CASCADE, related_name="cursor")
    # A connectors.cursor.Position. Empty after a reload, which leaves nothing to go on from.
    position = models.JSONField(default=dict, blank=True)
    # Hashes of source rows: those in the look-back, and all that were ever taken.
    window = models.OneToOneField(Table, models.PROTECT, related_name="+")
    taken = models.OneToOneField(Table, models.PROTECT, related_name="+")
    reconciled_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"Cursor of {self.dataflow}"
