"""Keeps a dataflow's cursor: its position in the database, and its row hashes in the lake."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain

import polars as pl
from django.utils import timezone

from apps.dataflows.increments import batches_of
from apps.dataflows.models import Cursor, Dataflow
from apps.datasets.installation import get_lake
from apps.datasets.models import Batch, DataFile, Table
from apps.datasets.tables import Change, apply
from forebay.connectors.cursor import Position
from forebay.connectors.increment import Increment
from forebay.engine.formats.base import POSITION
from forebay.engine.nesting import constant
from forebay.engine.plan import BATCH, INPUT
from forebay.engine.reconcile import History
from forebay.engine.row_hashes import IS_REMOVAL, KEY, ORDER, VERSION, Frames, stored_hashes
from forebay.engine.writer import Writer

# Each run adds a file of the rows that it took. This many small ones are joined.
_SMALL_FILES, _SMALL_ROWS = 32, 100_000


class CursorStore:
    """Runs of one dataflow take turns, so what it reads at the start holds until the commit."""

    def __init__(self, dataflow: Dataflow) -> None:
        self._dataflow = dataflow
        self._cursor = cursor = Cursor.objects.filter(dataflow=dataflow.pk).first()
        self._window = list(cursor.window.live_files) if cursor else []
        self._taken = list(cursor.taken.live_files) if cursor else []
        # By table: the files to add, and those to remove.
        self._changes: dict[str, tuple[list[DataFile], list[DataFile]]] = {}
        self.position = Position.parse(cursor.position) if cursor and cursor.position else None
        self.reconciled_at = cursor.reconciled_at if cursor else None
        reverted = batches_of(dataflow).filter(status=Batch.Status.INACTIVE)
        self._reverted = dict(reverted.values_list("pk", "reload_source"))
        self.forgotten = [batch for batch, again in self._reverted.items() if again]

    @property
    def is_behind(self) -> bool:
        """Whether a batch was reverted so that its rows would be loaded again."""
        return bool(self.position and set(self.forgotten) - set(self.position.reloaded))

    @property
    def must_resync(self) -> bool:
        """Reverting a resync brought back rows that the cursor no longer knows."""
        return bool(self.position and self.position.resynced_by in self.forgotten)

    def is_void(self, key: Sequence[str]) -> bool:
        """Whether no record depends on the position. A key changes only in an empty dataset."""
        return not self.position or not self._taken or self.position.key != tuple(key)

    def window(self) -> Iterator[pl.DataFrame]:
        return _read(self._window)

    def history(self, position: Position, *, is_fresh: bool) -> History:
        files = [] if is_fresh else self._taken
        rows = sum(file.rows for file in files)
        return History(
            lambda: _read(files),
            rows,
            position.is_unique,
            position.is_ordered,
            self._reverted,
            self.forgotten,
        )

    def with_taken(self, batch: Batch, taken: Iterable[pl.DataFrame]) -> Frames:
        """The rows that earlier batches took, and this one."""
        earlier = [file for file in self._taken if self.position and self.position.is_ordered]
        return lambda: chain(_read(earlier), _entries(batch, taken))

    def write(
        self,
        batch: Batch,
        folder: str,
        increment: Increment,
        removed: pl.DataFrame | None,
        *,
        is_fresh: bool,
    ) -> None:
        small = [] if is_fresh else [file for file in self._taken if file.rows < _SMALL_ROWS]
        joined = small if len(small) >= _SMALL_FILES else []
        removals = [] if removed is None else [removed.select(KEY, VERSION, POSITION).unique(KEY)]
        taken = chain(
            _read(joined), _entries(batch, increment.taken), _entries(batch, removals, True)
        )
        window = (
            each.hstack([constant(name, 0, each.height) for name in (INPUT, POSITION)])
            for each in increment.next_window
        )
        self._changes = {
            "taken": (_write(batch, f"{folder}/taken", taken), joined),
            "window": (_write(batch, f"{folder}/window", window), self._window),
        }

    def save(self, position: Position | None, *, is_fresh: bool, is_reconciled: bool) -> None:
        sandbox = self._dataflow.sandbox
        cursor = self._cursor or Cursor(
            sandbox=sandbox,
            dataflow=self._dataflow,
            window=Table.objects.create(sandbox=sandbox),
            taken=Table.objects.create(sandbox=sandbox),
        )
        cursor.position = position.as_json() if position else {}
        cursor.reconciled_at = timezone.now() if is_reconciled else cursor.reconciled_at
        cursor.save()
        for name, live in (("taken", self._taken), ("window", self._window)):
            add, remove = self._changes.get(name, ([], []))
            apply(Change(getattr(cursor, name), add=add, remove=live if is_fresh else remove))
        # Nothing reads them again, so they need no time of grace.
        outdated = DataFile.objects.filter(table__in=[cursor.window_id, cursor.taken_id])
        outdated.filter(kept_until__gt=timezone.now()).update(kept_until=timezone.now())

    def forget(self) -> None:
        if self.position:
            self.save(None, is_fresh=True, is_reconciled=False)


def _read(files: list[DataFile]) -> Iterator[pl.DataFrame]:
    return stored_hashes(get_lake(), [file.key for file in files])


def _entries(
    batch: Batch, frames: Iterable[pl.DataFrame], is_removal: bool = False
) -> Iterator[pl.DataFrame]:
    for each in frames:
        yield each.select(
            KEY,
            VERSION,
            ORDER if ORDER in each else pl.lit(None, pl.Int64).alias(ORDER),
            pl.lit(is_removal).alias(IS_REMOVAL),
            constant(BATCH, batch.pk, each.height),
            constant(INPUT, 0, each.height),
            POSITION,
        )


def _write(batch: Batch, stem: str, frames: Iterable[pl.DataFrame]) -> list[DataFile]:
    with Writer(get_lake(), lambda number: f"{stem}-{number:05}.parquet") as writer:
        for frame in frames:
            writer.write(frame)
    return [
        DataFile(batch=batch, written_by=batch, rank=rank, **asdict(file))
        for rank, file in enumerate(writer.files)
    ]
