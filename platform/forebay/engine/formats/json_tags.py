"""Gives JSON's own types to values that polars read as text, from the layout that they fit."""

from typing import Any

import polars as pl

from forebay.engine.dynamic import DYNAMIC, tagged, with_leaves
from forebay.engine.formats.json_layout import Layout
from forebay.engine.formats.json_values import tag_of
from forebay.engine.nesting import Elements, children, make_objects


def as_text(shape: Any) -> pl.DataType:
    return with_leaves(shape, lambda _: pl.String())


def has_one_type(layout: Layout, shape: Any) -> bool:
    """Whether the layout alone says the type of every value that is wanted as DYNAMIC."""
    if shape == DYNAMIC:
        return len(layout.scalars) < 2 and layout.item is None and layout.members is None
    if isinstance(shape, pl.Struct):
        return all(has_one_type(_member(layout, f.name), f.dtype) for f in shape.fields)
    if shape == as_text(shape):
        return True
    # A map's values may each nest in their own way, so none speaks for the rest.
    is_flat = isinstance(shape, pl.List) or shape.value == DYNAMIC
    return is_flat and has_one_type(*_inside(layout, shape))


def with_tags(values: pl.Series, layout: Layout, shape: Any) -> pl.Series:
    if values.dtype == shape:
        return values
    if shape == DYNAMIC:
        tag = tag_of(next(iter(layout.scalars), str))
        return values.to_frame("text").select(tagged(tag, pl.col("text"))).to_series()
    if isinstance(shape, pl.Struct):
        given = children(values)
        members = {
            f.name: with_tags(given[f.name], _member(layout, f.name), f.dtype) for f in shape.fields
        }
        return make_objects(members, values.is_not_null())
    elements = Elements.of(values)
    return elements.nest(with_tags(elements.values, *_inside(layout, shape)))


def _member(layout: Layout, name: str) -> Layout:
    return (layout.members or {}).get(name, Layout())


def _inside(layout: Layout, shape: Any) -> tuple[Layout, Any]:
    """The layout and shape of an array's elements, or of all a map's values together."""
    if isinstance(shape, pl.List):
        return layout.item or Layout(), shape.inner
    together = Layout()
    for member in (layout.members or {}).values():
        together.scalars |= member.scalars
        together.item = together.item or member.item
        together.members = member.members if together.members is None else together.members
    return together, shape.value
