"""The conversion table for single values. Null stands for a value that does not convert."""

import polars as pl

from forebay.engine.convert import dates, numbers
from forebay.engine.nesting import nulls, without

TRUE_WORDS = ("true", "t", "yes", "y", "on", "1")
FALSE_WORDS = ("false", "f", "no", "n", "off", "0")


def to_text(value: pl.Expr, source: pl.DataType, zone: str = "UTC") -> pl.Expr:
    """The one spelling of a value as text."""
    if isinstance(source, pl.Datetime):
        text = dates.spell_instant(value, source)
        return text.str.strip_suffix("Z") if zone != "UTC" and dates.is_wall(source) else text
    if source == pl.Date:
        return dates.from_temporal(value, source).cast(pl.Date).cast(pl.String)
    if source.is_float():
        return spell_float(value).str.strip_suffix(".0")
    if source == pl.Duration:
        return value.dt.to_string("iso")
    if source == pl.Time:
        return value.dt.to_string("%H:%M:%S%.f")
    if source == pl.Binary:
        return value.map_batches(_decode, pl.String, is_elementwise=True)
    if source.is_nested():
        return _nothing(value, pl.String())
    return value.cast(pl.String)


def spell_float(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.String).str.replace("inf", "Infinity", literal=True)


def to_boolean(text: pl.Expr) -> pl.Expr:
    word = text.str.to_lowercase()
    return pl.when(word.is_in(TRUE_WORDS)).then(True).when(word.is_in(FALSE_WORDS)).then(False)


def from_typed(value: pl.Expr, source: pl.DataType, target: pl.DataType, zone: str) -> pl.Expr:
    """For any source but text and decimals, which are read from their digits."""
    if target == pl.String:
        return to_text(value, source, zone)
    if target.is_temporal() and source.is_integer():
        return dates.from_epoch(value).cast(target)
    if target.is_temporal() and isinstance(source, pl.Date | pl.Datetime):
        return dates.from_temporal(value, source, _zone_for(target, zone)).cast(target)
    if source == target:
        return value
    if source.is_float() and target.is_float():
        return value.cast(target)
    if source.is_float() and target.is_integer():
        return pl.when(value == value.floor()).then(value.cast(target, strict=False))
    if source.is_integer() and target.is_float():
        exact = value.cast(target).cast(pl.Int128, strict=False) == value.cast(pl.Int128)
        return pl.when(exact).then(value.cast(target))
    if source.is_integer() and target.is_numeric():
        return value.cast(target, strict=False)
    if source.is_integer() and target == pl.Boolean:
        return pl.when(value.is_between(0, 1)).then(value == 1)
    return _nothing(value, target)


def read_usual(texts: pl.Series, target: pl.DataType, layout: str, zone: str) -> pl.Series:
    """Reads the usual spelling at the speed of a cast. It may give up, but is never wrong."""
    if isinstance(target, pl.Decimal):
        return numbers.read_plain_decimals(texts, target)
    if target == pl.Float64:
        return numbers.read_short_doubles(texts)
    if target == pl.Boolean:
        return _read_first_words(texts)
    if target.is_temporal():
        return dates.read_layout(texts, layout, target, _zone_for(target, zone))
    return texts.cast(target, strict=False)


def _read_first_words(texts: pl.Series) -> pl.Series:
    """A column seldom has more than two spellings, and comparing is far cheaper than folding."""
    true = false = texts.is_null()
    for word in set(texts.drop_nulls().head(256)):
        if word.lower() in TRUE_WORDS:
            true |= texts == word
        elif word.lower() in FALSE_WORDS:
            false |= texts == word
    return without(true, texts.is_null() | ~(true | false))


def read_any(texts: pl.Series, target: pl.DataType, date_order: str, zone: str) -> pl.Series:
    """Reads every spelling, of text that has no space around it."""
    if target not in (pl.Float64, pl.Boolean) and not texts.str.contains("[0-9]").any():
        return nulls(target, len(texts))
    if isinstance(target, pl.Decimal):
        return numbers.read_decimals(texts, target)
    if target == pl.Float64:
        return numbers.read_doubles(texts)
    if target == pl.Boolean:
        return pl.select(to_boolean(pl.lit(texts))).to_series()
    if target.is_temporal():
        distinct = texts.unique()
        instants = dates.read_instants(distinct, date_order, _zone_for(target, zone)).cast(target)
        return texts.replace_strict(distinct, instants, return_dtype=target)
    return numbers.read_decimals(texts, pl.Decimal(38, 0)).cast(target, strict=False)


def _zone_for(target: pl.DataType, zone: str) -> str:
    """A date field takes the day as written."""
    return "UTC" if target == pl.Date else zone


def _nothing(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A null for each row."""
    return pl.when(value.is_null() & value.is_not_null()).then(pl.lit(None, dtype))


def _decode(values: pl.Series) -> pl.Series:
    def decode(value: bytes | None) -> str | None:
        try:
            return None if value is None else value.decode()
        except UnicodeDecodeError:
            return None

    try:
        return values.cast(pl.String)
    except pl.exceptions.PolarsError:
        return pl.Series([decode(value) for value in values], dtype=pl.String)
