import csv
import io
import json
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from forebay.engine.export import export
from forebay.engine.schema.parse import parse_schema
from tests.engine.loading import DOUBLE, INSTANT, INTEGER, MONEY, TEXT, array, map_of, obj, run

SCHEMA = obj(s=TEXT, n=INTEGER, cost=MONEY, x=DOUBLE, at=INSTANT, m=map_of(array(MONEY)))
ROW = {
    "s": '=1+1,"é"\n',
    "n": -7300000000000000111,
    "cost": Decimal("1234567890123456789012.30"),
    "x": "NaN",
    "at": "2024-03-09T07:05:00.250Z",
    "m": {"k": [Decimal("0.10"), None]},
}


class Pipe(io.RawIOBase):
    content = b""

    def writable(self):
        return True

    def write(self, content):
        self.content += bytes(content)
        return len(content)


@pytest.fixture
def loaded(tmp_path):
    return run(tmp_path, SCHEMA, [json.loads(json.dumps(ROW, default=str)), {"s": ""}])


def exported(batches, format, schema=SCHEMA, **options):
    export(batches, parse_schema(schema), format, out := Pipe(), **options)
    assert not out.closed
    return out.content


def test_json_lines_keep_every_digit(loaded):
    lines = exported(loaded.batches(hidden=True), "jsonl").splitlines()

    assert [json.loads(line, parse_float=Decimal) for line in lines] == [
        ROW,
        dict.fromkeys(ROW) | {"s": ""},
    ]


def test_csv_holds_nested_values_as_json(loaded):
    rows = list(csv.DictReader(io.StringIO(exported(loaded.batches(), "csv").decode())))

    assert rows[0] == {name: str(value) for name, value in ROW.items()} | {"m": '{"k":[0.10,null]}'}
    assert rows[1] == dict.fromkeys(ROW, "")


def test_csv_for_a_spreadsheet_neutralises_formulas_but_not_numbers(loaded):
    text = exported(loaded.batches(), "csv", spreadsheet=True).decode()

    row = next(csv.DictReader(io.StringIO(text)))
    assert (row["s"], row["n"]) == ("'" + ROW["s"], str(ROW["n"]))


def test_parquet_has_the_schemas_types(loaded):
    table = pq.read_table(io.BytesIO(exported(loaded.batches(), "parquet")))

    assert table.schema == loaded.root.arrow_schema
    assert table["cost"].to_pylist() == [ROW["cost"], None]


def test_an_empty_dataset_gives_a_valid_file():
    assert exported([], "jsonl") == b""
    assert exported([], "csv") == b"s,n,cost,x,at,m\n"
    assert pq.read_table(io.BytesIO(exported([], "parquet"))).column_names == list(ROW)
