"""Converts whole columns, at any depth, and says which rows did not convert."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from forebay.engine.convert import dates, scalars
from forebay.engine.formats.base import Format
from forebay.engine.nesting import Elements, children, dtype_of, make_maps, make_objects, nulls
from forebay.engine.schema.fields import EACH, NESTED, Field, Kind, Path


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
    """Columns of one length, each to its field. Together, since a query has a fixed cost."""
    done: dict[int, Column] = {}
    flat: dict[int, pl.Series] = {}
    for index, (source, field) in enumerate(zip(sources, fields, strict=True)):
        if field.kind in NESTED:
            done[index] = _convert_nested(source, field, format)
        elif field.kind is Kind.STRING and source.dtype == pl.String:
            done[index] = Column(source, [])
        else:
            flat[index] = source
    if flat:
        converted = _convert_scalars(list(flat.values()), [fields[i] for i in flat], format)
        done.update(zip(flat, converted, strict=True))
    return [done[index] for index in range(len(fields))]


def _convert_scalars(sources: list[pl.Series], fields: list[Field], format: Format) -> list[Column]:
    targets = [dtype_of(field) for field in fields]
    sources = [_as_read(source, target) for source, target in zip(sources, targets, strict=True)]
    frame = pl.DataFrame({str(index): source for index, source in enumerate(sources)})
    first_try = frame.select(
        _first_try(source, target).alias(source.name)
        for source, target in zip(frame, targets, strict=True)
    )
    columns = [Column(values, []) for values in first_try]

    unusual: defaultdict[pl.DataType, dict[int, pl.Series]] = defaultdict(dict)
    for index, (source, column) in enumerate(zip(sources, columns, strict=True)):
        if column.values.null_count() > source.null_count():
            rows = (column.values.is_null() & source.is_not_null()).arg_true()
            if source.dtype == pl.String:
                unusual[targets[index]][index] = rows
            else:
                column.misses.append(Miss((), fields[index], rows))

    null_words = ["", *(word.lower() for word in format.null_words)]
    for target, places in unusual.items():
        texts = pl.concat(sources[i].gather(rows).alias("") for i, rows in places.items())
        texts = texts.str.strip_chars()
        blank = texts.str.to_lowercase().is_in(null_words)
        values = scalars.read_any(texts, target, format.date_order).set(blank, None)
        failed = values.is_null() & ~blank
        start = 0
        for index, rows in places.items():
            column, read = columns[index], values.slice(start, len(rows))
            if read.null_count() < len(rows):
                column.values = column.values.scatter(rows, read)
            if len(missed := rows.filter(failed.slice(start, len(rows)))):
                column.misses.append(Miss((), fields[index], missed))
            start += len(rows)
    return columns


def _as_read(source: pl.Series, target: pl.DataType) -> pl.Series:
    """As text, where its digits or its label say best what a value is."""
    dtype = source.dtype
    by_digits = dtype != target and (
        (dtype.is_decimal() and target.is_numeric()) or (dtype.is_float() and target.is_decimal())
    )
    if by_digits or isinstance(dtype, pl.Categorical | pl.Enum | pl.Null):
        return source.cast(pl.String)
    return source


def _first_try(source: pl.Series, target: pl.DataType) -> pl.Expr:
    if source.dtype != pl.String:
        return scalars.from_typed(pl.col(source.name), source.dtype, target)
    layout = ""
    if target == pl.Datetime:
        layout = dates.layout_of(next(iter(source.drop_nulls().head(1)), ""))
    return scalars.read_usual(source.name, target, layout)


def _convert_nested(source: pl.Series, field: Field, format: Format) -> Column:
    dtype = source.dtype
    if isinstance(dtype, pl.Array):
        return _convert_nested(source.arr.to_list(), field, format)
    if field.kind is Kind.OBJECT and isinstance(dtype, pl.Struct | pl.Map):
        return _convert_objects(source, field, format)
    if field.kind is Kind.MAP and isinstance(dtype, pl.Struct) and dtype.fields:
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
    given = children(source)
    inner = convert_columns(list(given.values()), [field.item] * len(given), format)
    members = {name: column.values for name, column in zip(given, inner, strict=True)}
    maps = make_maps(members, source.is_not_null())
    misses = [Miss((EACH, *m.path), m.field, m.rows) for column in inner for m in column.misses]
    return Column(maps, misses)
