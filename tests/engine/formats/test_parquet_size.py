import polars as pl
import pyarrow as pa
import pytest

from forebay.engine.formats import packing, parquet_size
from forebay.engine.formats.reader import read_pieces
from tests.engine.formats.reading import PARQUET, in_memory, parquet_bytes, read, refusal


def repeated(rows, length, **options):
    """One short value, then the same long one."""
    values = pa.DictionaryArray.from_arrays([0] + [1] * (rows - 1), ["a", "x" * length])
    return parquet_bytes(pa.table({"a": values}), compression="zstd", **options)


@pytest.mark.parametrize("store_schema", [True, False])
def test_a_long_repeated_value_is_refused_in_small_pieces(monkeypatch, store_schema):
    monkeypatch.setattr(parquet_size, "RATIO_FREE", 2**24)
    monkeypatch.setattr(parquet_size, "_WORST_PIECE", 2**22)
    content = repeated(100_000, 100_000, store_schema=store_schema)

    first = next(iter(read_pieces(in_memory(content), PARQUET, {"a": pl.String()})))()

    assert len(first.rows) < 50
    assert "10,000 times" in refusal(content, "a", PARQUET).message


def test_sizes_that_the_file_states_are_refused_unread(monkeypatch):
    monkeypatch.setattr(packing, "RATIO_FREE", 2**16)
    assert "500 times" in refusal(repeated(2, 2**21), "a", PARQUET).message
    monkeypatch.setattr(parquet_size, "MAX_ROW", 2**16)
    long_array = parquet_bytes(pa.table({"a": [1], "b": [[0] * 10_000]}))
    assert "has rows of over" in refusal(long_array, "a", PARQUET).message


def test_text_in_a_delta_encoding_is_read():
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    content = parquet_bytes(pa.table({"a": ["ab", "abc"]}), **options)
    assert read(content, "a", PARQUET).rows == [("ab",), ("abc",)]
