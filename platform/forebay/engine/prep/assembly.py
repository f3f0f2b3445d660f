"""Builds a record's fields from the converted values of the rules that fill them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from forebay.engine.nesting import (
    Elements,
    children,
    dtype_of,
    make_arrays,
    make_maps,
    make_objects,
    nulls,
)
from forebay.engine.prep.tree import Step, Steps
from forebay.engine.schema.fields import EACH, Field, Kind

# Values, and the steps from the field at hand down to where they go.
Part = tuple[Steps, pl.Series]


def assemble(parent: Field, parts: Sequence[Part], height: int) -> dict[str, pl.Series]:
    """The children of an object. One that no part reaches is null."""
    below = _by_first_step(parts)
    return {child.name: _field(child, below[child.name], height) for child in parent.children}


def _by_first_step(parts: Iterable[Part]) -> defaultdict[Step, list[Part]]:
    below: defaultdict[Step, list[Part]] = defaultdict(list)
    for steps, values in parts:
        below[steps[0]].append((steps[1:], values))
    return below


def _field(field: Field, parts: list[Part], height: int) -> pl.Series:
    if not parts:
        return nulls(dtype_of(field), height)
    if len(parts) == 1 and not parts[0][0]:
        return parts[0][1]
    if field.item is None:
        return _object(field, parts, height)
    if field.kind is Kind.ARRAY and parts[0][0][:1] in ((), (EACH,)):
        return _lined_up(field.item, parts)
    below = _by_first_step(parts)
    members = {step: _field(field.item, found, height) for step, found in below.items()}
    if field.kind is Kind.MAP:
        entries = {str(key): values for key, values in members.items()}
        return make_maps(entries, _any_present(members.values()))
    return _by_position({int(index): values for index, values in members.items()}, height)


def _object(field: Field, parts: list[Part], height: int) -> pl.Series:
    copies = [values for steps, values in parts if not steps]
    inner = [part for part in parts if part[0]]
    inner += [((name,), values) for copy in copies for name, values in children(copy).items()]
    members = assemble(field, inner, height)
    return make_objects(members, _any_present([*copies, *members.values()]))


def _any_present(columns: Iterable[pl.Series]) -> pl.Series:
    masks = {str(number): values.is_not_null() for number, values in enumerate(columns)}
    return pl.DataFrame(masks).max_horizontal()


def _lined_up(item: Field, parts: list[Part]) -> pl.Series:
    """Arrays whose elements come, position by position, from the elements of each part."""
    counts = {str(number): values.list.len() for number, (_, values) in enumerate(parts)}
    lengths = pl.DataFrame(counts).max_horizontal()
    positions = pl.int_ranges(0, lengths.fill_null(0), eager=True)
    flat = []
    for steps, arrays in parts:
        if not arrays.list.len().equals(lengths):
            arrays = arrays.fill_null([]).list.gather(positions, null_on_oob=True)
        flat.append((steps[1:], Elements.of(arrays).values))
    return make_arrays(_field(item, flat, len(flat[0][1])), lengths)


def _by_position(members: dict[int, pl.Series], height: int) -> pl.Series:
    """Arrays that end at their last element that is not null."""
    ends = (pl.when(values.is_not_null()).then(index + 1) for index, values in members.items())
    lengths = pl.select(pl.max_horizontal(ends)).to_series()
    starts = {index: number * height for number, index in enumerate(members)}
    places = (
        pl.select(row=pl.int_range(height), index=pl.int_ranges(0, lengths.fill_null(0)))
        .explode("index", empty_as_null=False)
        .select(pl.col("index").replace_strict(starts, default=None) + pl.col("row"))
    )
    stacked = pl.concat(values.alias("") for values in members.values())
    return make_arrays(stacked.gather(places.to_series()), lengths)
