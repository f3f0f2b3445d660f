"""MySQL's column types: what each holds, how to select it, and how to spell what comes back."""

import re
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from forebay.connectors.base import SourceError
from forebay.connectors.dialect import Dialect, Sql, bind, compose
from forebay.connectors.mysql_errors import translated
from forebay.connectors.mysql_rows import Rows
from forebay.connectors.tables import Query
from forebay.engine.sql_types import SqlColumn, SqlKind

_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_SHAPES = ("point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon")
_KINDS = {
    **dict.fromkeys((*_BITS, "year"), SqlKind.INTEGER),
    **dict.fromkeys(("binary", "varbinary", "vector"), SqlKind.BINARY),
    **dict.fromkeys(("tinyblob", "blob", "mediumblob", "longblob"), SqlKind.BINARY),
    **dict.fromkeys(("geometry", "geometrycollection", "geomcollection", *_SHAPES), SqlKind.BINARY),
    "decimal": SqlKind.DECIMAL,
    "float": SqlKind.FLOAT,
    "double": SqlKind.FLOAT,
    "date": SqlKind.DATE,
    "datetime": SqlKind.LOCAL_TIME,
    "timestamp": SqlKind.INSTANT,
    "json": SqlKind.JSON,
}
# Unicode has a character for everything that these can hold.
_COMPLETE = ("utf", "ucs2", "latin1", "binary")
_DECLARED = re.compile(r"([a-z0-9]*)(?:\((\d+)(?:,(\d+))?\))?")
_LEGACY = re.compile(r" character set \w+$")


def column_of(
    name: str, declared: str, charset: str | None, *, is_nullable: bool, is_indexed: bool
) -> SqlColumn:
    base, size, scale = _parts(declared)
    kind = SqlKind.BOOLEAN if declared == "bit(1)" else _KINDS.get(base, SqlKind.TEXT)
    digits: tuple[int | None, int | None] = (None, None)
    if base in _BITS:
        digits = len(str(2 ** (_BITS[base] - ("unsigned" not in declared)))), 0
    elif base == "year":
        digits = 4, 0
    elif base == "decimal":
        digits = size, scale
    if charset and not charset.startswith(_COMPLETE):
        declared += f" character set {charset}"
    return SqlColumn(name, declared, kind, False, *digits, is_nullable, is_indexed)


def _parts(declared: str) -> tuple[str, int, int]:
    found = _DECLARED.match(declared)
    return (found[1], int(found[2] or 0), int(found[3] or 0)) if found else ("", 0, 0)


def outputs(columns: Sequence[SqlColumn], dialect: Dialect) -> list[Sql]:
    """One for each column, and then one for each that `_legacy` picks."""
    # The server sends ? for a byte that has no character, and says nothing.
    unmarked = "CHAR_LENGTH(REPLACE({}, '?', ''))"
    converted = "CONVERT({0} USING utf8mb4)"
    is_changed = (
        f"IF(INSTR({converted} COLLATE utf8mb4_bin, '?') AND "
        f"{unmarked.format('{0}')} <> {unmarked.format(converted)}, 1, NULL)"
    )
    checks = (compose(is_changed, dialect.quote(column.name)) for column in _legacy(columns))
    return [*(_output(column, dialect.quote(column.name)) for column in columns), *checks]


def _legacy(columns: Sequence[SqlColumn]) -> list[SqlColumn]:
    return [column for column in columns if _LEGACY.search(column.declared)]


def _output(column: SqlColumn, name: Sql) -> Sql:
    base, size, _ = _parts(column.declared)
    if column.kind is SqlKind.BOOLEAN:
        return compose("ELT({} + 1, 'f', 't')", name)
    if base == "bit":
        return compose("LPAD(BIN({} + 0), {}, '0')", name, bind(size))
    if column.kind is SqlKind.FLOAT and column.declared != "double":
        # Only a plain DOUBLE is printed with all its digits.
        return compose("{} * 1e0", name)
    if base == "year" or (column.precision and "zerofill" in column.declared):
        return compose("{} + 0", name)
    return name


def read(rows: Rows, query: Query) -> pl.DataFrame:
    columns, legacy, path = query.columns, _legacy(query.columns), query.table.path
    with translated(path):
        cells = rows.cells(len(columns) + len(legacy))
    for column, changed in zip(legacy, cells[len(columns) :], strict=True):
        if changed.null_count < len(changed):
            raise _not_text(column, path)
    spelled = (_spell(column, cells[index], path) for index, column in enumerate(columns))
    return pl.DataFrame(list(spelled))


def _spell(column: SqlColumn, cells: pa.Array, path: str) -> pl.Series:
    if column.kind is SqlKind.BINARY:
        return pl.Series(column.name, cells).bin.encode("hex")
    try:
        text = pl.Series(column.name, cells.cast(pa.string()))
    except pa.ArrowInvalid:
        raise _not_text(column, path) from None
    if _parts(column.declared)[0] != "float":
        return text
    # It came as a double, so 0.1 reads 0.10000000149011612.
    wide = pl.first().cast(pl.Float64)
    narrow = wide.cast(pl.Float32)
    short = narrow.cast(pl.String).str.strip_suffix(".0")
    either = pl.when(narrow.cast(pl.Float64) == wide).then(short).otherwise(pl.first())
    return text.to_frame().select(either).to_series()


def _not_text(column: SqlColumn, path: str) -> SourceError:
    return SourceError(
        f"The column {column.name} holds bytes that are no text in its character set. Mend them, "
        "leave the column out, or read it through a view as binary.",
        path=path,
    )
