"""Export returns what went in, in whichever form it was saved."""

import csv
import io
import json
import random
from datetime import date, timedelta
from decimal import Decimal

import polars as pl
import pytest

from forebay.engine.export import export
from forebay.engine.formats.propose import propose_format
from forebay.engine.lake import Lake
from forebay.engine.load import load
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name
from forebay.engine.schema.infer import infer
from forebay.engine.schema.parse import parse_schema
from tests.engine.formats.reading import in_memory, parquet_bytes
from tests.engine.formats.test_ordinary import PACKERS, workbook
from tests.engine.loading import KEY, Loaded


def make_rows(chance):
    def maybe(value):
        return None if chance.random() < 0.2 else value

    return [
        {
            "zip": f"0{chance.randrange(10_000):04}",
            "label": maybe("é" + "".join(chance.choices("a,;|\t\"'#\n ", k=4)) + "z"),
            "count": maybe(chance.randrange(-(10**14), 10**14) // 10 ** chance.randrange(14)),
            "amount": maybe(Decimal(chance.randrange(-(10**9), 10**9)).scaleb(-2)),
            "day": maybe(date(1950, 1, 1) + timedelta(chance.randrange(36_500))),
            "ok": maybe(chance.random() < 0.5),
        }
        for _ in range(30)
    ]


def delimited(delimiter, marks, day):
    def spell(value):
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, int | Decimal):
            return f"{value:,}".translate(str.maketrans(",.", marks))
        return value.strftime(day) if isinstance(value, date) else value

    def save(rows):
        writer = csv.writer(out := io.StringIO(), delimiter=delimiter)
        writer.writerows([rows[0], *(map(spell, row.values()) for row in rows)])
        return out.getvalue().encode()

    return save


FORMS = {
    "american": delimited(",", ",.", "%m/%d/%Y"),
    "german": delimited(";", ".,", "%d.%m.%Y"),
    "french": delimited("\t", "\u202f,", "%d/%m/%Y"),
    "swiss": delimited("|", "'.", "%d %b %Y"),
    "workbook": lambda rows: workbook([list(rows[0]), *(list(row.values()) for row in rows)]),
    "parquet": lambda rows: parquet_bytes(pl.DataFrame(rows).to_arrow()),
    "json": lambda rows: (
        pl.DataFrame(rows, schema_overrides={"amount": pl.Decimal(12, 2)})
        .with_columns(pl.col("amount").cast(pl.String).cast(pl.Float64))
        .write_ndjson()
        .encode()
    ),
}


@pytest.mark.parametrize("pack", [bytes, *PACKERS])
@pytest.mark.parametrize("form", FORMS)
def test_export_returns_what_went_in(tmp_path, form, pack):
    rows = make_rows(random.Random(f"{form} {pack.__module__} {pack.__name__}"))
    input, lake = in_memory(pack(FORMS[form](rows))), Lake(str(tmp_path))
    found = infer([input], propose_format(input))
    root = parse_schema(found.schema)
    plan = Plan(found.schema, by_name(root, None), found.format)
    outcome = load(plan, {1: input}, batch=1, lake=lake, folder="b", key=KEY, progress=max)

    export(Loaded(lake, root, outcome).batches(), root, "jsonl", out := io.BytesIO())

    assert (found.questions, found.notes) == ([], {})
    assert [json.loads(line, parse_float=Decimal) for line in out.getvalue().splitlines()] == [
        row | {"day": row["day"] and row["day"].isoformat()} for row in rows
    ]
