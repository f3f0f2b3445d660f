"""A database's column as an expression sees it: in its own type, the same in every row."""

from dataclasses import replace

import polars as pl

from forebay.engine.convert.sql import decimal_type, fits_long, spelled, typed
from forebay.engine.dynamic import Tag, tagged
from forebay.engine.formats.json_values import BadRecord, parse_record, tag_and_text
from forebay.engine.nesting import Elements, without
from forebay.engine.prep.containers import batchwise, by_distinct, column, from_pairs, select
from forebay.engine.prep.tree import Steps
from forebay.engine.prep.values import Result, Value, as_zoned
from forebay.engine.schema.fields import EACH, Field, Kind
from forebay.engine.sql_text import element_of, elements, unlabelled
from forebay.engine.sql_types import SqlColumn, SqlKind

_NOUNS = {
    SqlKind.BOOLEAN: "true or false",
    SqlKind.DATE: "a real date",
    SqlKind.LOCAL_TIME: "a real date and time",
    SqlKind.INSTANT: "a real date and time",
    SqlKind.JSON: "valid JSON, with each key once",
}


def passes_as_text(source: SqlColumn, steps: Steps, target: Field) -> bool:
    """Whether a pass-through converts straight from the database's spelling."""
    if steps not in ((), (EACH,) * source.is_array):
        return False
    leaf = target.item if source.is_array and target.item else target
    return source.kind is not SqlKind.JSON or leaf.kind is Kind.STRING


def reading(value: Value, source: SqlColumn) -> pl.Expr:
    """Each value, with whether it has none of its type."""

    def read(values: pl.Series) -> pl.Series:
        own, misfits = _read(unlabelled(values), source, value.zone)
        return pl.DataFrame({"value": own, "misfit": misfits}).to_struct()

    return batchwise(read, value).expr


def in_own_type(read: Value, source: SqlColumn) -> Result:
    noun = _NOUNS.get(source.kind, "a finite number")
    reason = f"a value is not {noun}"
    if source.is_array:
        reason = "an array has several dimensions"
        reason += "" if source.kind is SqlKind.TEXT else f", or an element that is not {noun}"
    return Result(read.expr.struct.field("value"), {reason: read.expr.struct.field("misfit")})


def as_spelled(value: Value, source: SqlColumn) -> pl.Expr | None:
    """None where the value's own text is as good."""
    if source.is_array or source.kind not in (
        SqlKind.DATE,
        SqlKind.LOCAL_TIME,
        SqlKind.INSTANT,
        SqlKind.DECIMAL,
    ):
        return None
    return value.expr.map_batches(
        lambda values: spelled(unlabelled(values), source), pl.String, is_elementwise=True
    )


def _read(texts: pl.Series, source: SqlColumn, zone: str) -> tuple[pl.Series, pl.Series]:
    """The values, and which rows have none of that type."""
    if source.is_array:
        arrays = elements(texts)
        items = Elements.of(arrays)
        values, wrong = _read(items.values, element_of(source), zone)
        misfits = arrays.is_null() & texts.is_not_null()
        return items.nest(values), misfits.scatter(items.rows(wrong.arg_true()), True)
    if source.kind is SqlKind.JSON:
        values = by_distinct(texts, lambda texts: from_pairs(list(map(_json, texts))))
        return values, values.is_null() & (texts.str.strip_chars() != "null").fill_null(False)
    if source.kind is SqlKind.DECIMAL and not decimal_type(source):
        finite = without(texts, ~texts.str.contains(r"^-?[0-9]+(?:\.[0-9]+)?$"))
        values = select(finite, tagged(Tag.NUMBER, pl.col("value")))
    else:
        values = typed(texts, source)
    if source.kind is SqlKind.INTEGER and not fits_long(source):
        values = values.cast(pl.Decimal(38, 0))
    if source.kind is SqlKind.LOCAL_TIME:
        values = select(values, as_zoned(replace(column(values.dtype), zone=zone)).expr)
    return values, values.is_null() & texts.is_not_null()


def _json(text: str) -> tuple[Tag, str] | None:
    try:
        # As a record's member it gets the checks that a file's JSON does.
        record = parse_record(f'{{"value":{text}}}')
    except BadRecord:
        return None
    return tag_and_text(record["value"]) if len(record) == 1 else None
