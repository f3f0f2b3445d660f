"""Converts whole columns, at any depth, and says which rows did not convert."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from forebay.engine.convert import dates, numbers, scalars, sql
from forebay.engine.formats.base import Format
from forebay.engine.nesting import (
    Elements,
    children,
    dtype_of,
    make_maps,
    make_objects,
    nulls,
    without,
)
from forebay.engine.schema.fields import EACH, NESTED, Field, Kind, Path
from forebay.engine.sql_text import element_of, elements, label_of, labelled, unlabelled
from forebay.engine.sql_types import SqlColumn, SqlKind

# A source type, a target type, the date layout to try first, and the decimal mark.
_Route = tuple[pl.DataType, pl.DataType, str, str]


@dataclass(frozen=True)
class Miss:
    """Rows whose value at `path`, below the column, does not convert to `field`."""

    path: Path
    field: Field
    rows: pl.Series


@dataclass
class Column:
    values: pl.Series
    misses: list[Miss]


def convert_columns(
    sources: Sequence[pl.Series], fields: Sequence[Field], format: Format
) -> list[Column]:
    """Columns of one length, each to its field."""
    done: dict[int, Column] = {}
    # Each step has a fixed cost, so columns that convert alike go through as one.
    alike: defaultdict[_Route, dict[int, pl.Series]] = defaultdict(dict)
    for index, (source, field) in enumerate(zip(sources, fields, strict=True)):
        if column := label_of(source.dtype):
            done[index] = _convert_sql(unlabelled(source), column, field, format)
        elif field.kind in NESTED:
            done[index] = _convert_nested(source, field, format)
        elif field.kind is Kind.STRING and source.dtype == pl.String:
            done[index] = Column(source, [])
        else:
            target = dtype_of(field)
            # The mark is for what a file spelled, not for a number that is read by its digits.
            mark: str = (
                format.decimal_mark if target.is_numeric() and not source.dtype.is_numeric() else ""
            )
            source = _as_read(source, target).alias("value")
            alike[source.dtype, target, _layout(source, target), mark][index] = source
    for (_, target, layout, mark), group in alike.items():
        values, failed = _convert_scalars(pl.concat(group.values()), target, layout, mark, format)
        height = len(values) // len(group)
        for number, index in enumerate(group):
            own = failed.slice(number * height, height)
            misses = [Miss((), fields[index], own.arg_true())] if own.any() else []
            done[index] = Column(values.slice(number * height, height), misses)
    return [done[index] for index in range(len(fields))]


def _convert_scalars(
    source: pl.Series, target: pl.DataType, layout: str, mark: str, format: Format
) -> tuple[pl.Series, pl.Series]:
    """The values, and whether each failed."""
    if source.dtype != pl.String:
        typed = scalars.from_typed(pl.col(source.name), source.dtype, target, format.time_zone)
        values = source.to_frame().select(typed).to_series()
        return values, values.is_null() & source.is_not_null()

    values = scalars.read_usual(source, target, layout, format.time_zone)
    if mark == ",":
        values = without(values, source.str.contains(".", literal=True))
    unusual = values.is_null() & source.is_not_null()
    if not unusual.any():
        return values, unusual
    rows = unusual.arg_true()
    texts = source.gather(rows).str.strip_chars()
    # A database has a null of its own, so no text stands for one.
    words = [] if format.kind == "table" else ["", *map(str.lower, format.null_words)]
    blank = texts.str.to_lowercase().is_in(words)
    read = nulls(target, len(rows))
    if not blank.all():
        if target.is_numeric():
            texts = numbers.plainly(texts, mark)
        read = without(scalars.read_any(texts, target, format.date_order, format.time_zone), blank)
    if read.null_count() < len(rows):
        values = values.scatter(rows, read)
    return values, unusual.scatter(rows, read.is_null() & ~blank)


def _layout(source: pl.Series, target: pl.DataType) -> str:
    if source.dtype != pl.String or not target.is_temporal():
        return ""
    first = source[0] if len(source) else ""
    return dates.layout_of(first or next(iter(source.drop_nulls().head(1)), ""))


def _as_read(source: pl.Series, target: pl.DataType) -> pl.Series:
    """As text, where its digits or its label say best what a value is."""
    dtype = source.dtype
    by_digits = dtype != target and (
        (dtype.is_decimal() and target.is_numeric()) or (dtype.is_float() and target.is_decimal())
    )
    if by_digits or isinstance(dtype, pl.Categorical | pl.Enum | pl.Null):
        return source.cast(pl.String)
    return source


def _convert_sql(texts: pl.Series, column: SqlColumn, field: Field, format: Format) -> Column:
    target, kind = dtype_of(field), column.kind
    done = Column(nulls(target, len(texts)), [])
    if field.kind is Kind.STRING:
        done.values = sql.spelled(texts, column)
    elif column.is_array and field.kind is Kind.ARRAY:
        items = Elements.of(elements(texts))
        done = _convert_nested(
            items.nest(labelled(items.values, element_of(column))), field, format
        )
    elif column.is_array or field.kind in NESTED or kind is SqlKind.BINARY:
        pass
    elif (kind is SqlKind.INTEGER and target.is_integer()) or (
        kind is SqlKind.FLOAT and target.is_float()
    ):
        done.values = texts.cast(target, strict=False)
    elif kind in (SqlKind.INTEGER, SqlKind.DECIMAL, SqlKind.FLOAT):
        return convert_columns([texts], [field], replace(format, decimal_mark=""))[0]
    else:
        done.values = sql.typed(texts, column)
        if done.values.dtype != target:
            done.values = convert_columns([done.values], [field], format)[0].values
    if done.values.null_count() > texts.null_count():
        failed = done.values.is_null() & texts.is_not_null()
        done.misses.append(Miss((), field, failed.arg_true()))
    return done


def _convert_nested(source: pl.Series, field: Field, format: Format) -> Column:
    dtype = source.dtype
    if isinstance(dtype, pl.Array):
        return _convert_nested(source.arr.to_list(), field, format)
    if field.kind is Kind.OBJECT and isinstance(dtype, pl.Struct | pl.Map):
        return _convert_objects(source, field, format)
    if field.kind is Kind.MAP and isinstance(dtype, pl.Struct):
        return _objects_to_maps(source, field, format)
    if field.item and isinstance(dtype, pl.List if field.kind is Kind.ARRAY else pl.Map):
        elements = Elements.of(source)
        if elements.keys is not None:
            elements = Elements(elements.values, elements.lengths, elements.keys.cast(pl.String))
        [inner] = convert_columns([elements.values], [field.item], format)
        misses = [Miss((EACH, *m.path), m.field, elements.rows(m.rows)) for m in inner.misses]
        return Column(elements.nest(inner.values), misses)
    rows = source.is_not_null().arg_true()
    return Column(nulls(dtype_of(field), len(source)), [Miss((), field, rows)] if len(rows) else [])


def _convert_objects(source: pl.Series, field: Field, format: Format) -> Column:
    names = [child.name for child in field.children]
    if isinstance(source.dtype, pl.Map):
        given = {name: source.map.get(name) for name in names}
    else:
        given = children(source)
    absent = nulls(pl.Null(), len(source))
    inner = convert_columns([given.get(name, absent) for name in names], field.children, format)
    members = dict(zip(names, inner, strict=True))
    return Column(
        make_objects({name: m.values for name, m in members.items()}, source.is_not_null()),
        [Miss((name, *m.path), m.field, m.rows) for name in names for m in members[name].misses],
    )


def _objects_to_maps(source: pl.Series, field: Field, format: Format) -> Column:
    assert field.item
    # An object with no fields still needs a column to give its map's type.
    given = children(source) or {"": nulls(pl.Null(), len(source))}
    inner = convert_columns(list(given.values()), [field.item] * len(given), format)
    members = {name: column.values for name, column in zip(given, inner, strict=True)}
    maps = make_maps(members, source.is_not_null())
    misses = [Miss((EACH, *m.path), m.field, m.rows) for column in inner for m in column.misses]
    return Column(maps, misses)
