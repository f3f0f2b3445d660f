"""How a dataflow decides which rows of its source to load."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from apps.dataflows.models import Cursor, Dataflow, Run, RunBatch
from apps.datasets.installation import get_lake
from apps.datasets.models import Batch
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission
from apps.sources.tables import describe
from forebay.connectors.cursor import Position, delta_of
from forebay.connectors.tables import TableInfo
from forebay.engine.errors import LoadError
from forebay.engine.row_hashes import order_from, stored_hashes
from forebay.engine.upsert import Order

SETTINGS = ("write_mode", "delta_column", "look_back", "reconciles", "removes_deleted")
MAX_LOOK_BACK = timedelta(days=366)


def set_loading(
    dataflow: Dataflow, *, table: TableInfo | None = None, actor: Actor, **changes: Any
) -> None:
    """Changes any of SETTINGS. A table loads what is new if it has a delta column, else all.

    Inside a transaction, give `table`, or a new delta column has it wait for the source.
    """
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    if unknown := changes.keys() - set(SETTINGS):
        raise TypeError(f"Not settings of how a dataflow loads: {unknown}")
    if dataflow.selection.is_table:
        changes = _for_table(dataflow, changes, table, actor)
    elif changes.get("delta_column") or changes.get("removes_deleted"):
        raise ValidationError("Only a table has a delta column, or rows deleted at the source.")
    if changes.get("look_back", timedelta(0)) > MAX_LOOK_BACK:
        raise ValidationError({"look_back": "The look-back can be a year at most."})
    changed = [name for name, value in changes.items() if getattr(dataflow, name) != value]
    if "write_mode" in changed or "removes_deleted" in changed:
        # Both take records out of the dataset.
        actor.require(Permission.MANAGE_DATASETS, dataflow.sandbox)
    for name in changed:
        setattr(dataflow, name, changes[name])
    if changed:
        save_change(actor, dataflow, detail=f"Changed {', '.join(changed)}", only=changed)


def _for_table(
    dataflow: Dataflow, changes: dict[str, Any], table: TableInfo | None, actor: Actor
) -> dict[str, Any]:
    modes, column = Dataflow.WriteMode, changes.get("delta_column", dataflow.delta_column)
    if column and column != dataflow.delta_column:
        column = _new_delta(dataflow, column, table or describe(dataflow.selection, actor=actor))
    if not column and changes.get("write_mode") == modes.INCREMENTAL:
        raise ValidationError("To load only what is new, choose a delta column.")
    implied = modes.INCREMENTAL if column else modes.RELOAD
    mode = implied if column != dataflow.delta_column or not column else dataflow.write_mode
    return {"write_mode": mode, **changes, "delta_column": column}


def _new_delta(dataflow: Dataflow, name: str, table: TableInfo) -> str:
    """In place of a column that can no longer serve, it takes effect with a resync."""
    old = dataflow.delta_column
    try:
        new = delta_of(table, name).name
    except LoadError as error:
        raise ValidationError(error.message) from error
    serves = any(each.name == old and each.can_be_delta for each in table.columns)
    if new != old and serves and position_of(dataflow) and has_loaded(dataflow):
        raise ValidationError(
            f"This dataflow has loaded by {old}, so that stays its delta column. To use another, "
            "let it reload the whole table once (--reload)."
        )
    return new


def delta_advice(info: TableInfo, column: str) -> list[str]:
    found = next((each for each in info.columns if each.name == column), None)
    if info.primary_key == (column,):
        return [f"{column} is the primary key, so new rows load, but not changes to older ones."]
    if not found or found.is_indexed or info.is_view:
        return []
    return [f"No index starts with {column}, so every run reads the whole table. Add one."]


def position_of(dataflow: Dataflow) -> Position | None:
    stored = Cursor.objects.filter(dataflow=dataflow.pk).values_list("position", flat=True).first()
    return Position.parse(stored) if stored else None


def batches_of(dataflow: Dataflow) -> QuerySet[Batch]:
    """Those that came from its source, whatever became of them."""
    # As lists of ids, since SQLite would start a join from all the sandbox's batches.
    runs = Run.objects.filter(dataflow=dataflow.pk or 0, is_replay=False)
    return Batch.objects.filter(pk__in=RunBatch.objects.filter(run__in=runs).values("batch"))


def has_loaded(dataflow: Dataflow) -> bool:
    landed = (Batch.Status.SUCCESS, Batch.Status.INACTIVE)
    return batches_of(dataflow).filter(status__in=landed).exists()


def order_of(dataflow: Dataflow) -> Order | None:
    """Ranks its rows by their delta, if several rows of its table can have one key."""
    position = position_of(dataflow)
    if not position or not position.is_ordered:
        return None
    keys = list(dataflow.cursor.taken.live_files.values_list("key", flat=True))
    return order_from(lambda: stored_hashes(get_lake(), keys))
