import polars as pl
import pyarrow as pa
import pytest

from forebay.engine.errors import LoadError
from forebay.engine.export import records
from forebay.engine.formats.base import POSITION
from forebay.engine.plan import BATCH, INPUT
from forebay.engine.schema.parse import parse_schema
from forebay.engine.table import read_table, split_file
from tests.engine.loading import DOUBLE, INSTANT, INTEGER, MONEY, TEXT, array, map_of, obj, run

BYTE = {**INTEGER, "meta:xdmType": "byte"}


def test_old_files_are_read_in_todays_schema(tmp_path):
    old = obj(n=BYTE, cost=INTEGER, at=INSTANT, deep=map_of(array(obj(x=DOUBLE))))
    new = obj(
        added=obj(tags=map_of(TEXT)),
        n=INTEGER,
        cost=MONEY,
        at=TEXT,
        deep=map_of(array(obj(later=array(TEXT), x=TEXT))),
    )
    row = {"n": 5, "cost": 2**62, "at": "2024-03-09 07:05", "deep": {"k": [{"x": 2.5}, None]}}
    loaded = run(tmp_path, old, [row, {}])

    [batch] = read_table(loaded.lake, loaded.keys, parse_schema(new))

    assert batch.schema == parse_schema(new).arrow_schema
    assert records(batch) == [
        {
            "added": None,
            "n": 5,
            "cost": f"{2**62}.00",
            "at": "2024-03-09T07:05:00Z",
            "deep": {"k": [{"later": None, "x": "2.5"}, None]},
        },
        dict.fromkeys(batch.schema.names),
    ]


def test_a_stored_value_that_does_not_fit_is_an_error_and_not_a_null(tmp_path):
    loaded = run(tmp_path, obj(n=INTEGER), "n\n300\n")

    with pytest.raises(LoadError, match="do not fit"):
        list(read_table(loaded.lake, loaded.keys, parse_schema(obj(n=BYTE))))


def test_a_damaged_file_is_named_as_such(tmp_path):
    loaded = run(tmp_path, obj(n=INTEGER), "n\n1\n")
    (tmp_path / loaded.keys[0]).write_bytes(b"PAR1 cut short")

    with pytest.raises(LoadError, match="damaged"):
        loaded.records()


def test_a_rewrite_drops_the_rows_of_some_inputs_and_keeps_the_hidden_columns(tmp_path):
    loaded = run(tmp_path, obj(m=map_of(INTEGER)), *([{"m": {"k": n}}] for n in (1, 2, 3)))

    taken = pl.Series([True, False, True])

    [stored], _ = split_file(loaded.lake, loaded.keys[0], taken, None, "new", keep_taken=False)

    assert (stored.rows, stored.first_input, stored.last_input) == (1, 2, 2)
    table = pa.Table.from_batches(read_table(loaded.lake, [stored.key], loaded.root, hidden=True))
    assert table.to_pylist() == [{"m": [("k", 2)], BATCH: 7, INPUT: 2, POSITION: 1}]
    left = split_file(loaded.lake, stored.key, pl.Series([True]), None, "none", keep_taken=False)
    assert (left, list(tmp_path.glob("none*"))) == (([], []), [])
