"""Reads numbers from text. Text that would lose a digit gives null."""

from decimal import Context, Decimal, InvalidOperation

import polars as pl

from forebay.engine.nesting import without

_NUMBER = r"^[+-]?(?<whole>[0-9]*)(?:\.(?<fraction>[0-9]*))?(?:[eE](?<exponent>[+-]?[0-9]{1,4}))?$"
_NOT_FINITE = r"(?i)^[+-]?(?:nan|inf|infinity)$"
# A double keeps any 15 digits, unless it is so small that it has fewer bits.
_SAFE_DIGITS = 15
_SMALLEST = 1e-300
# These part thousands whatever the decimal mark.
_GAPS = " \u00a0\u202f\u2009'\u2019"
MINUS = "\u2212"


def written_with(mark: str) -> str:
    """A pattern for numbers with this decimal mark. With none, it is a point and no comma."""
    separators = _GAPS + {"": "", ".": ",", ",": "."}[mark]
    wholes = [rf"[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+" for separator in separators]
    if mark == ".":
        wholes.append("[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")  # Lakhs and crores.
    point = f"[{mark or '.'}]"
    digits = f"(?:{'|'.join(wholes)}|[0-9]+)(?:{point}[0-9]*)?|{point}[0-9]+"
    return f"[-+{MINUS}]?(?:{digits})(?:[eE][-+]?[0-9]+)?"


def plainly(texts: pl.Series, mark: str) -> pl.Series:
    """Numbers respelled like -1234.5. Where the mark is a comma, a stray point gives null."""
    changes = dict.fromkeys(_GAPS, "") | {MINUS: "-"}
    changes |= {"": {}, ".": {",": ""}, ",": {".": "", ",": "."}}[mark]
    others = without(texts, texts.str.contains(".", literal=True)) if mark == "," else texts
    fits = texts.str.contains(f"^(?:{written_with(mark)})$")
    return texts.str.replace_many(changes).zip_with(fits, others)


def read_plain_decimals(texts: pl.Series, dtype: pl.Decimal) -> pl.Series:
    plain = texts.str.contains(rf"^-?[0-9]+(?:\.[0-9]{{0,{dtype.scale}}})?$")
    return without(texts.cast(dtype, strict=False), ~plain)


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


def read_short_doubles(texts: pl.Series) -> pl.Series:
    numbers, lengths = texts.cast(pl.Float64, strict=False), texts.str.len_bytes()
    size = numbers.abs()
    # Text shorter than `1e-300` that gives so small a number is a zero.
    tiny = (size < _SMALLEST) & (lengths >= len("1e-300"))
    return without(numbers, (lengths > _SAFE_DIGITS) | tiny | (size >= float("inf")))


def read_doubles(texts: pl.Series) -> pl.Series:
    numbers = texts.cast(pl.Float64, strict=False)
    kept = (
        (numbers.cast(pl.String) == texts)
        | texts.str.contains(r"^[+-]?(?:0*\.?0*$|[0-9.]{1,15}$)")
        | texts.str.contains(_NOT_FINITE)
    )
    doubtful = texts.filter(numbers.is_not_null() & ~kept).unique()
    changed = [text for text in doubtful if not _survives_as_double(text)]
    return without(numbers, texts.is_in(changed))


def _survives_as_double(text: str) -> bool:
    """Whether the nearest double, written with as many digits, is this number."""
    try:
        written, number = Decimal(text), float(text)
    except (InvalidOperation, ValueError):
        return False
    digits = Context(prec=len(written.as_tuple().digits))
    return written in (Decimal(repr(number)), digits.create_decimal_from_float(number))
