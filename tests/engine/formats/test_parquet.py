from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import polars as pl
import pyarrow as pa
import pytest

from forebay.engine.errors import Code
from tests.engine.formats.reading import PARQUET, parquet_bytes, read, refusal

TEXT = pl.String()


def column(values, kind=None):
    return parquet_bytes(pa.table({"a": pa.array(values, kind)}))


def test_leaves_keep_their_types_and_times_gain_no_zone():
    row = {"n": 2**62 + 1, "price": Decimal("1.50"), "at": datetime(2024, 3, 9, 7, 5), "x": 1}
    got = read(parquet_bytes(pa.Table.from_pylist([row])), "N price at", PARQUET)
    assert (got.rows, got.unread) == ([tuple(row.values())[:3]], {("x",)})


@pytest.mark.parametrize("wanted", ["a", ""])
def test_positions_run_on_across_row_groups_and_pieces(wanted):
    data = parquet_bytes(pa.table({"a": range(100)}), row_group_size=30)
    got = read(data, wanted, PARQUET, size=100)
    assert (got.positions, got.size) == (list(range(1, 101)), len(data))


def test_struct_is_cut_to_the_wanted_fields():
    data = column([[{"x": 1, "y": 2}, None], None])
    got = read(data, {"a": pl.List(pl.Struct({"x": TEXT, "z": TEXT}))}, PARQUET)
    assert got.rows == [([{"x": 1, "z": None}, None],), (None,)]
    assert got.unread == {("a", "[*]", "y")}


def test_maps_and_structs_stand_in_for_each_other():
    maps = column([[(1, 5), (2, 6)], None], pa.map_(pa.int8(), pa.int64()))
    assert read(maps, {"a": pl.Struct({"1": TEXT})}, PARQUET).rows == [({"1": 5},), (None,)]
    as_map = {"a": pl.Map(TEXT, TEXT)}
    assert read(maps, as_map, PARQUET).rows == [({"1": 5, "2": 6},), (None,)]
    assert read(column([{"x": 1, "y": None}, None]), as_map, PARQUET).rows == [({"x": 1},), (None,)]


@pytest.mark.parametrize(
    ("values", "shape"),
    [([[1]], TEXT), ([1], pl.List(TEXT)), ([{"x": 1, "y": "s"}], pl.Map(TEXT, TEXT))],
)
def test_column_of_another_shape_is_refused_by_name(values, shape):
    error = refusal(column(values), {"a": shape}, PARQUET)
    assert error.code == Code.TYPE and '"a"' in error.message


def test_column_of_nulls_takes_any_shape():
    assert read(column([None]), {"a": pl.Struct({"x": TEXT})}, PARQUET).rows == [(None,)]


def test_decimal_too_wide_for_polars_arrives_as_its_digits():
    data = column([Decimal("1" * 45 + ".5")], pa.decimal256(50, 1))
    assert read(data, "a", PARQUET).rows == [("1" * 45 + ".5",)]


def test_repeated_and_reserved_names_are_told_apart():
    data = parquet_bytes(pa.table([[1], [2], [3]], names=["a", "a", "_fb_position"]))
    assert read(data, "a a_2 source_fb_position", PARQUET).rows == [(1, 2, 3)]


def test_uuid_is_text_and_an_offset_zone_keeps_its_instant():
    key = UUID(int=2**100 + 7)
    assert read(column([key.bytes], pa.uuid()), "a", PARQUET).rows == [(str(key),)]
    zoned = column([0], pa.timestamp("ms", "+05:30"))
    assert read(zoned, "a", PARQUET).rows == [(datetime(1970, 1, 1, tzinfo=UTC),)]


def test_field_named_like_a_pattern_is_an_ordinary_one():
    row = {"*": 1, "^b$": 2}
    assert read(column([row]), {"a": pl.Struct(dict.fromkeys(row, TEXT))}, PARQUET).rows == [(row,)]


def test_map_with_a_repeated_key_is_refused():
    data = column([[[("k", 1), ("k", 2)]]], pa.list_(pa.map_(pa.string(), pa.int8())))
    assert "same key" in refusal(data, {"a": pl.List(pl.Map(TEXT, TEXT))}, PARQUET).message


def test_missing_column_is_refused():
    assert refusal(column([1]), "b", PARQUET).code == Code.MISSING_COLUMN


def test_truncated_or_damaged_file_is_refused():
    data = column(range(1000))
    for broken in (data[:-20], data[:4] + bytes(200) + data[204:], b"a,b\n1,2\n"):
        assert "cut short or damaged" in refusal(broken, "a", PARQUET).message
