"""Reads Parquet a few rows at a time. Leaves keep their types."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa

from forebay.engine.dynamic import DYNAMIC
from forebay.engine.errors import Code
from forebay.engine.formats import parquet_size
from forebay.engine.formats.base import (
    POSITION,
    Block,
    Format,
    Input,
    Piece,
    Wanted,
    empty_file,
    refusal,
)
from forebay.engine.formats.columns import check_width, distinct_names, require_columns
from forebay.engine.formats.packing import peek, rewindable, unpacked
from forebay.engine.schema.fields import EACH, Path, show_path

_ANY_MAP = pl.Map(pl.String, DYNAMIC)


def parquet_schema(input: Input) -> dict[str, pl.DataType]:
    """Each column's name, and the type in which it is read."""
    with _open(input) as (_, file):
        schema = file.schema_arrow
    check_width(input, len(schema))
    empty = [_to_series(input, pa.nulls(0, field.type)) for field in schema]
    return {name: s.dtype for name, s in zip(distinct_names(schema.names), empty, strict=True)}


def parquet_pieces(input: Input, format: Format, wanted: Wanted, size: int) -> Iterator[Piece]:
    with _open(input) as (source, file):
        headers, total = file.schema_arrow.names, file.metadata.num_rows
        check_width(input, len(headers))
        names = distinct_names(headers)
        found = require_columns(input, format, wanted, dict.fromkeys(names))
        unread = frozenset((name,) for name in set(names) - set(found.values()))
        header_of = dict(zip(names, headers, strict=True))
        # pyarrow picks columns by name, so with a repeated name they are all read.
        picked = [header_of[name] for name in set(found.values())]
        columns = picked if len(set(headers)) == len(headers) else None
        rows = counted = 0
        for batch in _batches(input, source, file, columns, size):
            arrays = {
                name: batch.column(header_of[own] if columns else names.index(own))
                for name, own in found.items()
            }
            positions = range(rows + 1, rows + 1 + len(batch))
            rows += len(batch)
            done = input.size * rows // total if total else input.size
            yield partial(_parse, input, arrays, positions, wanted, unread, done - counted)
            counted = done
        if rows != total:
            raise refusal(input, "holds another number of rows than it says. Export it again.")


def _batches(
    input: Input, source: BinaryIO, file: Any, columns: list[str] | None, size: int
) -> Iterator[Any]:
    """At least one, so that a file with no rows still shows its types."""
    if not file.metadata.num_rows:
        yield pa.RecordBatch.from_arrays(
            [pa.nulls(0, field.type) for field in file.schema_arrow], schema=file.schema_arrow
        )
    parquet_size.check_stated_size(input, file.metadata)
    read = 0
    for group in range(file.metadata.num_row_groups):
        rows = parquet_size.rows_per_piece(source, file, group, columns, size)
        for batch in file.iter_batches(rows, [group], columns, use_threads=False):
            read += parquet_size.read_size(batch)
            parquet_size.check_expansion(input, read)
            yield batch


@contextmanager
def _open(input: Input) -> Iterator[tuple[BinaryIO, Any]]:
    import pyarrow.parquet as pq  # Slow to import, and most loads read text.

    with unpacked(input) as (content, _), rewindable(content) as source:
        if not peek(source):
            raise empty_file(input)
        try:
            file = pq.ParquetFile(
                source,
                buffer_size=2**20,
                pre_buffer=False,
                page_checksum_verification=True,
                # The old 96-bit times overflow as nanoseconds after the year 2262.
                coerce_int96_timestamp_unit="us",
            )
            yield source, file
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            # pyarrow reports damage as a bare OSError. Any other is the source's or the machine's.
            is_bare = type(error) is OSError and not error.errno
            if isinstance(error, MemoryError | OSError) and not is_bare:
                raise
            cause = (
                "is not Parquet, or is cut short or damaged. "
                'Export it again, or correct the format\'s "kind".'
            )
            raise refusal(input, cause) from None


def _parse(
    input: Input,
    arrays: dict[str, Any],
    positions: range,
    wanted: Wanted,
    unread: frozenset[Path],
    size: int,
) -> Block:
    columns = [pl.int_range(positions.start, positions.stop, eager=True).alias(POSITION)]
    reshaper = _Reshaper(input)
    for name, shape in wanted.items():
        series = _to_series(input, arrays[name] if name in arrays else pa.nulls(len(positions)))
        if series.dtype.is_nested() or shape != pl.String:
            value = reshaper.reshape(pl.first(), series.dtype, shape, (name,))
            series = series.to_frame().select(value).to_series()
        columns.append(series.alias(name))
    return Block(pl.DataFrame(columns), [], unread | reshaper.unread, size)


def _to_series(input: Input, array: Any) -> pl.Series:
    try:
        array.validate(full=True)
        plain = _plain(array.type)
        series = pl.Series("value", array if plain == array.type else array.cast(plain))
    except (pa.ArrowException, pl.exceptions.PolarsError):
        cause = "has a column that is damaged, or of a type that cannot be read. Export it again."
        raise refusal(input, cause) from None
    if _repeats_a_key(series):
        raise refusal(input, "has a map that holds the same key twice. Export it again.")
    if isinstance(array.type, pa.UuidType):
        return series.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    return series


def _repeats_a_key(series: pl.Series) -> bool:
    """Rebuilding such a map would keep only the key's last value."""
    if isinstance(series.dtype, pl.Map):
        keys = series.map.keys()
        return (keys.list.n_unique() < keys.list.len()).any() or _repeats_a_key(series.map.values())
    if isinstance(series.dtype, pl.Struct):
        return any(_repeats_a_key(member.alias("value")) for member in series.struct.unnest())
    return isinstance(series.dtype, pl.List) and _repeats_a_key(series.explode())


def _plain(kind: Any) -> Any:
    """An Arrow type without the variants that only say how values are packed."""
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_map(kind):
        return pa.map_(pa.string(), _plain(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type)) for field in kind])
    if pa.types.is_nested(kind):
        return pa.large_list(_plain(kind.value_type))
    if pa.types.is_decimal(kind):
        fits = kind.precision <= 38
        return pa.decimal128(kind.precision, kind.scale) if fits else pa.string()
    if pa.types.is_timestamp(kind) and kind.tz:
        # The same instant. polars refuses a zone that is only an offset.
        return pa.timestamp(kind.unit, "UTC")
    return pa.float32() if pa.types.is_float16(kind) else kind


class _Reshaper:
    def __init__(self, input: Input) -> None:
        self.input = input
        self.unread: set[Path] = set()

    def reshape(self, value: pl.Expr, have: Any, want: Any, path: Path) -> pl.Expr:
        # The file's own types are what an expression is to see.
        if want == DYNAMIC or (want == _ANY_MAP and isinstance(have, pl.Struct)):
            return value
        if have == pl.Null:
            return value.cast(want)
        if not have.is_nested() and not want.is_nested():
            return value
        if isinstance(have, pl.List) and isinstance(want, pl.List):
            return value.list.eval(
                self.reshape(pl.element(), have.inner, want.inner, (*path, EACH))
            )
        if isinstance(have, pl.Map) and isinstance(want, pl.Map):
            entry = pl.element().struct
            item = self.reshape(entry.field("value"), have.value, want.value, (*path, EACH))
            entries = pl.struct(key=entry.field("key"), value=item)
            return value.map.entries().list.eval(entries).list.to_map()
        if isinstance(have, pl.Struct | pl.Map) and isinstance(want, pl.Struct):
            members = [self._member(value, have, field, path) for field in want.fields]
            if isinstance(have, pl.Struct):
                self.unread |= {(*path, k) for k in have.to_schema().keys() - want.to_schema()}
            return pl.when(value.is_not_null()).then(pl.struct(members))
        if isinstance(have, pl.Struct) and isinstance(want, pl.Map):
            return self._struct_to_map(value, have, want, path)
        raise self._refuse(path, f"{_noun(have)}, where the mapping expects {_noun(want)}")

    def _member(self, value: pl.Expr, have: Any, field: pl.Field, path: Path) -> pl.Expr:
        if isinstance(have, pl.Map):
            member, dtype = value.map.get(pl.lit(field.name)), have.value
        elif field.name in (present := have.to_schema()):
            member, dtype = (
                _field(value, have, list(present).index(field.name)),
                present[field.name],
            )
        else:
            member, dtype = pl.lit(None), pl.Null
        return self.reshape(member, dtype, field.dtype, (*path, field.name)).alias(field.name)

    def _struct_to_map(self, value: pl.Expr, have: pl.Struct, want: pl.Map, path: Path) -> pl.Expr:
        if len({field.dtype for field in have.fields} - {pl.Null()}) != 1:
            raise self._refuse(path, "fields of several types, where the mapping expects a map")
        entries = [
            pl.struct(
                key=pl.lit(field.name),
                value=self.reshape(
                    _field(value, have, index), field.dtype, want.value, (*path, EACH)
                ),
            )
            for index, field in enumerate(have.fields)
            if field.dtype != pl.Null
        ]
        filled = pl.concat_list(entries).list.filter(pl.element().struct["value"].is_not_null())
        return pl.when(value.is_not_null()).then(filled).list.to_map()

    def _refuse(self, path: Path, found: str) -> Exception:
        cause = f'has in column "{show_path(path)}" {found}. Change the mapping or the schema.'
        return refusal(self.input, cause, Code.TYPE)


def _field(value: pl.Expr, have: pl.Struct, index: int) -> pl.Expr:
    """By its place, since polars takes a name such as `*` for a pattern."""
    places = [str(place) for place in range(len(have.fields))]
    return value.struct.rename_fields(places).struct.field(places[index])


def _noun(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.List):
        return "an array"
    return "an object" if dtype.is_nested() else "a single value"
