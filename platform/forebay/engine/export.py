"""Writes a table's records as JSON lines, CSV or Parquet, a batch at a time and exactly."""

import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, Literal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from forebay.engine.convert.scalars import spell_float, to_text
from forebay.engine.json_text import json_rows, json_text
from forebay.engine.schema.fields import Field
from forebay.engine.threads import THREADS, ahead

ExportFormat = Literal["jsonl", "csv", "parquet"]


def export(
    batches: Iterable[pa.RecordBatch],
    root: Field,
    format: ExportFormat,
    out: BinaryIO,
    *,
    spreadsheet: bool = False,
) -> None:
    """`spreadsheet` puts an apostrophe before CSV text that a spreadsheet would run."""
    for chunk in export_chunks(batches, root, format, spreadsheet=spreadsheet):
        out.write(chunk)


def export_chunks(
    batches: Iterable[pa.RecordBatch],
    root: Field,
    format: ExportFormat,
    *,
    spreadsheet: bool = False,
) -> Iterator[bytes]:
    names = [child.name for child in root.children]
    batches = (batch.select(names) for batch in batches if batch.num_rows)
    if format == "parquet":
        # The writer counts its own offsets, so the buffer can be emptied under it.
        out = io.BytesIO()
        with pq.ParquetWriter(out, root.arrow_schema, compression="zstd") as writer:
            for batch in batches:
                writer.write_batch(batch)
                yield out.getvalue()
                out.seek(0)
                out.truncate()
        yield out.getvalue()
        return

    def spell(batch: pa.RecordBatch) -> bytes:
        rows = pl.DataFrame(batch)
        if format == "csv":
            return export_cells(rows.get_columns(), spreadsheet)
        return bytes(json_text(rows.to_struct()).str.join("\n").cast(pl.Binary).item() + b"\n")

    if format == "csv":
        yield export_cells([pl.Series([name]) for name in names], spreadsheet)
    with ThreadPoolExecutor(THREADS) as pool:
        yield from ahead(pool, spell, batches)


def records(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Values that `json.dumps` takes. Decimals, dates, NaN and infinities are text."""
    return json_rows(pl.DataFrame(batch))


def export_cells(columns: list[pl.Series], spreadsheet: bool) -> bytes:
    """Columns as lines of CSV."""
    cells = {
        str(number): _cells(column.alias(""), spreadsheet) for number, column in enumerate(columns)
    }
    # Given a real file, polars would write past its buffer and hide why a write failed.
    text = io.BytesIO()
    # A lone null would be a blank line, which readers skip.
    null = '""' if len(columns) == 1 else ""
    pl.DataFrame(cells).write_csv(text, include_header=False, null_value=null)
    return text.getvalue()


def as_spreadsheet_text(values: pl.Series) -> pl.Series:
    return values.str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1")


def _cells(values: pl.Series, spreadsheet: bool) -> pl.Series:
    if values.dtype.is_nested():
        return json_text(values)
    if values.dtype == pl.String:
        return as_spreadsheet_text(values) if spreadsheet else values
    value = pl.col("value")
    text = spell_float(value) if values.dtype.is_float() else to_text(value, values.dtype)
    return values.to_frame("value").select(text).to_series()
