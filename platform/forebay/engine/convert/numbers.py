"""Reads numbers from text. Text that would lose a digit gives null."""

from decimal import Context, Decimal, InvalidOperation

import polars as pl

_NUMBER = r"^[+-]?(?<whole>[0-9]*)(?:\.(?<fraction>[0-9]*))?(?:[eE](?<exponent>[+-]?[0-9]{1,4}))?$"
_NOT_FINITE = r"(?i)^[+-]?(?:nan|inf|infinity)$"
# A double keeps any 15 digits, unless it is so small that it has fewer bits.
_SAFE_DIGITS = 15
_SMALLEST = 1e-300


def read_plain_decimal(text: pl.Expr, dtype: pl.Decimal) -> pl.Expr:
    plain = text.str.contains(rf"^-?[0-9]+(?:\.[0-9]{{0,{dtype.scale}}})?$")
    return pl.when(plain).then(text.cast(dtype, strict=False))


def read_decimals(texts: pl.Series, dtype: pl.Decimal) -> pl.Series:
    fraction = pl.col("fraction").fill_null("")
    digits = (pl.col("whole") + fraction).str.strip_chars_end("0")
    places = (
        digits.str.len_bytes().cast(pl.Int64)
        - pl.col("whole").str.len_bytes()
        - pl.col("exponent").cast(pl.Int64).fill_null(0)
    )
    exact = (digits == "") | (places <= dtype.scale)
    parts = texts.str.extract_groups(_NUMBER).struct.unnest()
    return parts.select(pl.when(exact).then(texts.cast(dtype, strict=False))).to_series()


def read_short_double(text: pl.Expr) -> pl.Expr:
    short = pl.when(text.str.len_bytes() <= _SAFE_DIGITS).then(text)
    return short.cast(pl.Float64, strict=False).map_batches(
        _ordinary, pl.Float64, is_elementwise=True
    )


def _ordinary(numbers: pl.Series) -> pl.Series:
    size = numbers.abs()
    return numbers.set((size < _SMALLEST) | (size >= float("inf")), None)


def read_doubles(texts: pl.Series) -> pl.Series:
    numbers = texts.cast(pl.Float64, strict=False)
    kept = (
        (numbers.cast(pl.String) == texts)
        | texts.str.contains(r"^[+-]?(?:0*\.?0*$|[0-9.]{1,15}$)")
        | texts.str.contains(_NOT_FINITE)
    )
    doubtful = texts.filter(numbers.is_not_null() & ~kept).unique()
    changed = [text for text in doubtful if not _survives_as_double(text)]
    return numbers.set(texts.is_in(changed), None) if changed else numbers


def _survives_as_double(text: str) -> bool:
    """Whether the nearest double, written with as many digits, is this number."""
    try:
        written, number = Decimal(text), float(text)
    except (InvalidOperation, ValueError):
        return False
    digits = Context(prec=len(written.as_tuple().digits))
    return written in (Decimal(repr(number)), digits.create_decimal_from_float(number))
