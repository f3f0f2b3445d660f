"""The one reader of a table's files, and the rewrite of one."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from forebay.engine.convert.columns import convert_columns
from forebay.engine.errors import Code, LoadError
from forebay.engine.formats.base import POSITION, Format
from forebay.engine.lake import Lake, storage_errors
from forebay.engine.plan import BATCH, INPUT, StoredFile
from forebay.engine.schema.fields import Field, Kind
from forebay.engine.writer import Writer

HIDDEN = tuple(Field(name, Kind.LONG) for name in (BATCH, INPUT, POSITION))


def read_table(
    lake: Lake, keys: Sequence[str], root: Field, *, hidden: bool = False
) -> Iterator[pa.RecordBatch]:
    """The files' rows in order, in today's schema, whichever schema each was written under."""
    if hidden:
        root = replace(root, children=root.children + HIDDEN)
    schema = root.arrow_schema
    for key in keys:
        with lake.open(key) as file, _damage_reported():
            parquet = pq.ParquetFile(file)
            for group in range(parquet.num_row_groups):
                stored = parquet.read_row_group(group)
                columns = [_conform(stored, field) for field in root.children]
                yield from pa.Table.from_arrays(columns, schema=schema).to_batches()


def read_places(lake: Lake, key: str) -> pl.DataFrame:
    """The BATCH, INPUT and POSITION of a file's rows."""
    with lake.open(key) as file, _damage_reported():
        return pl.DataFrame(pq.ParquetFile(file).read([field.name for field in HIDDEN]))


def rewrite_without(
    lake: Lake, key: str, root: Field, inputs: Collection[int], *, to: str
) -> StoredFile | None:
    """Copies a file without the rows of these inputs. None, and no file, if no row is left."""
    unwanted = list(inputs)
    with Writer(lake, lambda _: to, file_bytes=None) as writer:
        for batch in read_table(lake, [key], root, hidden=True):
            kept = ~pl.Series(batch[INPUT]).is_in(unwanted)
            writer.write(pa.table(batch.filter(kept.to_arrow())))
    return writer.files[0] if writer.files else None


def _conform(stored: pa.Table, field: Field) -> pa.Array | pa.ChunkedArray:
    if stored.schema.get_field_index(field.name) < 0:
        return pa.nulls(stored.num_rows, field.arrow_type)
    values = stored[field.name]
    if values.type == field.arrow_type:
        return values
    [column] = convert_columns([pl.Series(values).alias("")], [field], Format())
    if column.misses:
        message = f"Stored values of {field.name} do not fit the type that the schema now gives it."
        raise LoadError(Code.TYPE, message)
    return column.values.to_arrow().cast(field.arrow_type)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        with storage_errors():
            yield
    except pa.ArrowInvalid as error:
        message = "One of this dataset's files is damaged. Tell the operator."
        raise LoadError(Code.STORAGE, message) from error
