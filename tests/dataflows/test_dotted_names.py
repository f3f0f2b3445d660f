"""In a table or Parquet, `${a.b}` is a column of that name if there is one, or else a member."""

import csv
import io

import polars as pl
import pytest

from apps.dataflows.replays import replay_run
from apps.dataflows.services import set_mapping, update_dataflow
from apps.datasets.diagnostics import failed_rows_csv
from apps.sources.accounts import create_account
from apps.sources.selections import save_format, select
from forebay.engine.formats.base import Format
from tests.engine.loading import INTEGER, obj
from tests.factories import (
    dataflow_from,
    finished,
    make_dataflow,
    make_dataset,
    operator,
    run_to_end,
    stored,
)


def mapping(expression="${a.b}"):
    return [{"sourceType": "EXPRESSION", "source": expression, "destination": "n"}]


@pytest.fixture(params=["a.b", "a"])
def column(request):
    return request.param


@pytest.fixture(params=["table", "parquet"])
def dataflow(request, column, sandbox, tmp_path):
    dataset = make_dataset(sandbox, obj(n=INTEGER | {"minimum": 0}))
    settings = {"dataset": dataset, "mapping": mapping(), "error_threshold": 100}
    if request.param == "parquet":
        values = [{"b": 1}, {"b": -2}] if column == "a" else [1, -2]
        pl.DataFrame({column: values}).write_parquet(tmp_path / "a.parquet")
        dataflow = make_dataflow(sandbox, tmp_path, **settings)
        save_format(dataflow.selection, Format("parquet"), actor=operator())
        return dataflow
    database = request.getfixturevalue("postgresql")
    value = "jsonb_build_object('b', n)" if column == "a" else "n"
    database.run(f'CREATE TABLE t AS SELECT {value} AS "{column}" FROM unnest(ARRAY[1, -2]) n')
    account = create_account(sandbox, database.kind, "Shop", database.values, actor=operator())
    return dataflow_from(select(account, database.path("t"), actor=operator()), **settings)


def test_failed_rows_download_and_replay_with_the_column_that_was_there(dataflow, column):
    run = run_to_end(dataflow)
    text = b"".join(failed_rows_csv(run.batches, actor=operator())).decode("utf-8-sig")
    set_mapping(dataflow, mapping("${a.b} * ${a.b}"), actor=operator())

    replay = finished(replay_run(run, actor=operator()))

    assert [name for name in next(csv.reader(io.StringIO(text))) if name[0] != "_"] == [column]
    assert (replay.cause, [row["n"] for row in stored(dataflow.dataset)]) == ("", [1, 4])


@pytest.mark.parametrize("dataflow", ["table"], indirect=True)
@pytest.mark.parametrize("column", ["a.b"])
def test_new_column_that_is_named_like_the_other_reading_is_added(dataflow, postgresql):
    run_to_end(dataflow)
    update_dataflow(dataflow, adds_new_columns=True, actor=operator())
    postgresql.run("ALTER TABLE t ADD a int")

    assert run_to_end(dataflow).added_columns == ["a"]


@pytest.mark.parametrize("dataflow", ["table"], indirect=True)
@pytest.mark.parametrize("column", ["a"])
def test_retyped_member_is_reported_by_its_column(dataflow, postgresql):
    rule = {"sourceType": "ATTRIBUTE", "source": "${a.b}", "destination": "n"}
    set_mapping(dataflow, [rule], actor=operator())
    postgresql.run("""UPDATE t SET a = '{"b": "x"}'""")

    assert run_to_end(dataflow).retyped_fields == {"n": "a"}
