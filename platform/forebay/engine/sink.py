"""Where a load's rows go: the dataset's files, the quarantine, and the rows with warnings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from forebay.engine.key_ranges import Repeats
from forebay.engine.keys import Key
from forebay.engine.lake import Lake
from forebay.engine.nesting import constant
from forebay.engine.plan import BATCH, INPUT, Outcome
from forebay.engine.quarantine import quarantine_writer
from forebay.engine.writer import Writer


@dataclass(frozen=True)
class Sink:
    batch: int
    good: Writer
    bad: Writer | None
    warned: Writer | None
    key: Key | None
    repeats: Repeats

    def write(self, accepted: pl.DataFrame, rejected: pl.DataFrame, warned: pl.DataFrame) -> None:
        self.good.write(self._in_batch(accepted))
        if self.key and accepted.height:
            self.repeats.add(self.key.values(accepted))
        for writer, rows in ((self.bad, rejected), (self.warned, warned)):
            if writer and rows.height:
                # A copy, or a few rows would keep the text of their whole block alive.
                writer.write(self._in_batch(rows).to_arrow())

    def _in_batch(self, rows: pl.DataFrame) -> pl.DataFrame:
        numbers = constant(BATCH, self.batch, rows.height)
        return rows.clone().insert_column(rows.get_column_index(INPUT), numbers)


@contextmanager
def open_sink(
    outcome: Outcome,
    *,
    batch: int,
    lake: Lake,
    folder: str,
    key: bytes,
    record_key: Key | None,
    diagnostics: bool = True,
) -> Iterator[Sink]:
    """Lists the files in `outcome` once all of them are durable."""
    repeats = Repeats()
    with (
        Writer(lake, lambda number: f"{folder}/part-{number:05}.parquet", key=record_key) as good,
        quarantine_writer(lake, f"{folder}/failed", key) as bad,
        quarantine_writer(lake, f"{folder}/warned", key) as warned,
    ):
        yield Sink(
            batch,
            good,
            bad if diagnostics else None,
            warned if diagnostics else None,
            record_key,
            repeats,
        )
    outcome.may_repeat = repeats.are_possible()
    outcome.files, outcome.quarantine, outcome.warning_files = good.files, bad.files, warned.files
