import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from forebay.engine.formats.preview import preview, source_columns
from tests.engine.formats.reading import CSV, JSON, PARQUET, in_memory, parquet_bytes


def test_delimited_preview_shows_values_as_written_and_bad_rows_apart():
    shown = preview(in_memory("branch,n\n00420,\noops\n2,3\n4,5\n"), CSV, limit=3)
    assert shown.columns == ["branch", "n"]
    assert shown.rows == [{"branch": "00420", "n": None}, {"branch": "2", "n": "3"}]
    assert [row.position for row in shown.unreadable] == [3]


def test_json_preview_keeps_nesting_and_spelling():
    input = in_memory('{"a":1.50}\n{"b":{"c":[true,NaN]}}\n')
    shown = preview(input, JSON)
    assert (shown.columns, shown.rows) == (["a", "b"], [{"a": "1.50"}, {"b": {"c": [True, "NaN"]}}])
    assert source_columns(input, JSON) is None


def test_parquet_preview_is_valid_json():
    row = {
        "f": float("nan"),
        "d": Decimal("0.00000010"),
        "n": 2**60,
        "day": date(2024, 3, 9),
        "in": [{"at": datetime(2024, 3, 9, 7, 5), "raw": b"\xff"}],
    }
    shown = preview(in_memory(parquet_bytes(pa.Table.from_pylist([row]))), PARQUET)
    assert json.loads(json.dumps(shown.rows[0], allow_nan=False)) == {
        "f": "nan",
        "d": "0.00000010",
        "n": str(2**60),
        "day": "2024-03-09",
        "in": [{"at": "2024-03-09 07:05:00.000000", "raw": "\\xff"}],
    }


def test_parquet_preview_survives_a_date_that_python_cannot_hold():
    days = pa.array([[3_000_000]], pa.list_(pa.int32())).cast(pa.list_(pa.date32()))
    shown = preview(in_memory(parquet_bytes(pa.table({"a": days}))), PARQUET)
    assert shown.rows == [{"a": ["+10183-09-21"]}]


@pytest.mark.parametrize(
    ("format", "start", "row"),
    [(CSV, b"a\n", b"1\n"), (JSON, b"", b'{"a":1}\n'), (JSON, b"[", b'{"a":1},')],
)
def test_only_the_start_of_a_file_is_read(format, start, row):
    assert len(preview(in_memory(start + row * 200_000 + b"\xff"), format).rows) == 100
