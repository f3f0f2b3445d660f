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
    return pl.when(text != "").then(text)


def _event(events: Value, name: Value, part: Callable[[pl.Expr], pl.Expr]) -> Result:
    """`part` is given what follows the name in the first such event: `[=value][:id]`."""

    def find(text: pl.Expr, wanted: str) -> pl.Expr:
        event = text.str.extract(rf"(?:^|,) *{_exact(wanted)}(?:[=:][^,]*| *,| *$)", 0)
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

    text = _event(events, name, value)
    number = as_number(Value(text.expr, pl.String()))
    assert isinstance(number, Result)
    return replace(number, fails=text.fails | number.fails)


def _per_product(products: pl.Expr, part: str, read: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    text = pl.element().str.split(";").list.get(_PRODUCT_PARTS.index(part), null_on_oob=True)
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
    separators = products.expr.str.count_matches("[,;]").cast(pl.Float64)
    return products.size + separators * _ELEMENT_BYTES


_define_part("categories", "category", ["Boots", None])
_define_part("names", "name", ["Trail", "Laces"])
_define_part("quantities", "quantity", ["2", None])
_define_part("prices", "price", ["180.00", None])
_define_named("event_values", "an event, without its ID", "[^|:]*", ("event4", "1.5"))
_define_named("evars", "an eVar", "[^|]*", ("eVar3", "brown"))
