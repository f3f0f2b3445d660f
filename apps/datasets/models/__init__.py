from apps.datasets.models.batches import Batch, BatchInput, Counts, Dataset, FrozenPlan
from apps.datasets.models.schemas import FieldGroup, IdentityField, Schema
from apps.datasets.models.tables import DataFile, Installation, StagingFolder, Table

__all__ = [
    "Batch",
    "BatchInput",
    "Counts",
    "DataFile",
    "Dataset",
    "FieldGroup",
    "FrozenPlan",
    "IdentityField",
    "Installation",
    "Schema",
    "StagingFolder",
    "Table",
]
