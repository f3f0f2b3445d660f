"""Functions of Adobe Analytics' event and product lists."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.registry import define, per_setting
from forebay.engine.prep.values import Result, Value, as_number

_PRODUCT_PARTS = ("categories", "names", "quantities", "prices", "event_values", "evars")
_PRODUCTS = "Boots;Trail;2;180.00;event4=1.5:z9;eVar3=brown,;Laces"
_LONGEST_NAME = 255
_ELEMENT_BYTES = 16


def _exact(name: str) -> str:
    if not 0 < len(name) <= _LONGEST_NAME:
        raise DefinitionError(f"the name must have 1 to {_LONGEST_NAME} characters.")
    return pl.escape_regex(name)


def _filled(text: pl.Expr) -> pl.Expr:
    return text.replace("", None)


def _event_regex(name: str) -> str:
    return rf"(?:^|,) *{_exact(name)}(?:[=:][^,]*| *,| *$)"


def _event(events: Value, name: Value, part: Callable[[pl.Expr], pl.Expr]) -> Result:
    """`part` is given what follows the name in the first such event: `[=value][:id]`."""

    def find(text: pl.Expr, wanted: str) -> pl.Expr:
        event = text.str.extract(_event_regex(wanted), 0)
        return part(event.str.strip_chars(", ").str.strip_prefix(wanted))

    return per_setting(events, name, find, pl.String())


@define(
    "aa_get_event_id",
    "text events, text name",
    "The ID of an event in a comma list of `name[=value][:id]`.",
    ('aa_get_event_id("event7=3:tx88,purchase", "event7")', "tx88"),
)
def event_id(events: Value, name: Value) -> Result:
    return _event(events, name, lambda rest: _filled(rest.str.splitn(":", 2).struct[1]))


@define(
    "aa_get_event_value",
    "text events, text name",
    "The value of an event as a number: 1 if it has none, and null if the event is absent.",
    ('aa_get_event_value("event7=3:tx88,purchase", "event7") == 3', True),
)
def event_value(events: Value, name: Value) -> Result:
    def value(rest: pl.Expr) -> pl.Expr:
        return rest.str.splitn(":", 2).struct[0].str.strip_prefix("=").replace("", "1")

    def is_listed(text: pl.Expr, wanted: str) -> pl.Expr:
        return text.str.contains(_event_regex(wanted))

    number = as_number(Value(_event(events, name, value).expr, pl.String()))
    listed = per_setting(events, name, is_listed, pl.Boolean())
    return Result(number.expr, listed.fails, needed={"the value is not a number": listed.expr})


def _per_product(products: pl.Expr, part: str, read: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    place = _PRODUCT_PARTS.index(part)
    text = pl.element().str.splitn(";", place + 2).struct[place]
    found = products.str.split(",").list.eval(_filled(read(text)))
    return pl.when(products == "").then(pl.lit([], pl.List(pl.String))).otherwise(found)


def _define_part(part: str, noun: str, example: list[str | None]) -> None:
    name = f"aa_get_product_{part}"
    description = f"The {noun} of each product in a list, as text."

    @define(name, "text products", description, (f'{name}("{_PRODUCTS}")', example))
    def each(products: Value) -> Result:
        found = _per_product(products.expr, part, lambda text: text)
        return Result(found, size=_size(products))


def _define_named(part: str, noun: str, value: str, example: tuple[str, str]) -> None:
    name = f"aa_get_product_{part}"
    shown = (f'{name}("{_PRODUCTS}", "{example[0]}")', [example[1], None])

    def find(products: pl.Expr, wanted: str) -> pl.Expr:
        regex = rf"(?:^|\|) *{_exact(wanted)}=({value})"
        return _per_product(products, part, lambda text: text.str.extract(regex))

    @define(name, "text products, text name", f"Per product, the value of {noun}.", shown)
    def each(products: Value, name: Value) -> Result:
        return replace(per_setting(products, name, find, pl.List(pl.String)), size=_size(products))


def _size(products: Value) -> pl.Expr:
    separators = products.expr.str.count_matches(",", literal=True).cast(pl.Float64)
    return products.size + separators * _ELEMENT_BYTES


_define_part("categories", "category", ["Boots", None])
_define_part("names", "name", ["Trail", "Laces"])
_define_part("quantities", "quantity", ["2", None])
_define_part("prices", "price", ["180.00", None])
_define_named("event_values", "an event, without its ID", "[^|:]*", ("event4", "1.5"))
_define_named("evars", "an eVar", "[^|]*", ("eVar3", "brown"))
