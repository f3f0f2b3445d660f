"""Takes nested columns apart and puts them together, so that work on them stays columnar."""

from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from forebay.engine.schema.fields import Field, Kind

_SCALARS: dict[Kind, pl.DataType] = {
    Kind.STRING: pl.String(),
    Kind.DOUBLE: pl.Float64(),
    Kind.BYTE: pl.Int8(),
    Kind.SHORT: pl.Int16(),
    Kind.INT: pl.Int32(),
    Kind.LONG: pl.Int64(),
    Kind.BOOLEAN: pl.Boolean(),
    Kind.DATE: pl.Date(),
    Kind.DATETIME: pl.Datetime("us", "UTC"),
}


def dtype_of(field: Field, *, as_text: bool = False) -> pl.DataType:
    """The field's type in polars, or with `as_text` its shape with text at every leaf."""
    if field.item:
        item = dtype_of(field.item, as_text=as_text)
        return pl.List(item) if field.kind is Kind.ARRAY else pl.Map(pl.String(), item)
    if field.kind is Kind.OBJECT:
        return pl.Struct({child.name: dtype_of(child, as_text=as_text) for child in field.children})
    if as_text:
        return pl.String()
    if field.kind is Kind.DECIMAL:
        return pl.Decimal(field.precision, field.scale)
    return _SCALARS[field.kind]


def nulls(dtype: pl.DataType, length: int) -> pl.Series:
    return pl.Series(dtype=dtype).clear(length)


def constant(name: str, number: int, length: int) -> pl.Series:
    return pl.Series(name, [number], pl.Int64).new_from_index(0, length)


def without(values: pl.Series, rows: pl.Series) -> pl.Series:
    """With null wherever `rows` is true."""
    if not rows.any():
        return values
    return values.zip_with(~rows.fill_null(False), nulls(values.dtype, len(values)))


def children(objects: pl.Series) -> dict[str, pl.Series]:
    """Without names of their own: polars takes a series called `*` or `^…$` for a pattern."""
    return {child.name: child.alias("") for child in objects.struct.unnest()}


def make_objects(members: dict[str, pl.Series], present: pl.Series) -> pl.Series:
    if not members:
        return nulls(pl.Struct({}), len(present))
    objects = pl.DataFrame(members).to_struct()
    return objects if present.all() else pl.select(pl.when(present).then(objects)).to_series()


@dataclass(frozen=True)
class Elements:
    """The elements of a column of arrays, or the values of a column of maps, end to end."""

    values: pl.Series
    lengths: pl.Series  # Per row; null where the row is.
    keys: pl.Series | None = None

    @classmethod
    def of(cls, nested: pl.Series) -> "Elements":
        is_map = isinstance(nested.dtype, pl.Map)
        lists = nested.map.entries() if is_map else nested
        flat = lists.explode(empty_as_null=False, keep_nulls=False)
        if is_map:
            keys, values = flat.struct.unnest()
            return cls(values, lists.list.len(), keys)
        return cls(flat, lists.list.len())

    def rows(self, elements: pl.Series) -> pl.Series:
        """The rows that hold the elements at these indexes, once each."""
        ends = self.lengths.fill_null(0).cum_sum()
        return ends.search_sorted(elements, side="right").unique(maintain_order=True)

    def nest(self, values: pl.Series) -> pl.Series:
        """The same arrays or maps, holding these values."""
        if self.keys is None:
            return make_arrays(values, self.lengths)
        entries = pl.DataFrame({"key": self.keys, "value": values}).to_struct()
        return make_arrays(entries, self.lengths).list.to_map()


def make_arrays(values: pl.Series, lengths: pl.Series) -> pl.Series:
    offsets = pl.Series([0]).append(lengths.fill_null(0).cast(pl.Int64).cum_sum())
    arrays = pa.LargeListArray.from_arrays(
        offsets.to_arrow(),
        values.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()),
        mask=lengths.is_null().to_arrow(),
    )
    return pl.Series(arrays)


def make_maps(members: dict[str, pl.Series], present: pl.Series) -> pl.Series:
    """Maps with these keys, less those whose value is null."""
    entries = pl.concat_list(
        pl.struct(key=pl.lit(key), value=pl.lit(values)) for key, values in members.items()
    ).list.filter(pl.element().struct.field("value").is_not_null())
    return pl.select(pl.when(present).then(entries).list.to_map()).to_series()
