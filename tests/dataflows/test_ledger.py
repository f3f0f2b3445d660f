import hashlib
import os

import polars as pl
import pytest

from apps.dataflows.runs import retry_run
from apps.dataflows.services import update_dataflow
from apps.datasets.installation import get_lake
from apps.datasets.models import BatchInput
from apps.sources.accounts import create_account
from apps.sources.selections import select
from forebay.engine.plan import BATCH, INPUT
from tests.factories import (
    dataflow_from,
    finished,
    make_dataflow,
    members_csv,
    operator,
    run_to_end,
    stored,
)


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


@pytest.fixture
def dataflow(sandbox, s3, bucket):
    account = create_account(sandbox, "s3", "Shop", s3.account, actor=operator())
    return dataflow_from(select(account, f"/{bucket}/in/", actor=operator()))


@pytest.fixture
def put(s3, bucket):
    return lambda key, number: s3.put(bucket, f"in/{key}", members_csv(1, first=number))


def points(dataflow):
    return [row["points"] for row in stored(dataflow.dataset)]


def test_each_object_loads_once_and_markers_are_counted(dataflow, put, s3, bucket):
    put("b.csv", 1)
    for marker in ("in/", "in/_SUCCESS", "in/empty.csv"):
        s3.put(bucket, marker, b"")
    run_to_end(dataflow)
    put("b.csv", 1)
    put("deep/a.csv", 2)

    run = run_to_end(dataflow)

    assert (run.input_files, run.files_already_loaded, run.files_without_data) == (1, 1, 3)
    assert points(dataflow) == [1, 2]


def test_changed_file_fails_until_the_dataflow_says_what_that_means(dataflow, put, bucket):
    put("stock.csv", 4)
    run_to_end(dataflow)
    put("stock.csv", 6)

    run = run_to_end(dataflow)
    assert "--on-change" in run.cause
    assert (list(run.blocked_by), points(dataflow)) == ([f"/{bucket}/in/stock.csv"], [4])

    update_dataflow(dataflow, on_change="add", actor=operator())
    finished(retry_run(run, actor=operator()))
    assert points(dataflow) == [4, 6]


@pytest.mark.parametrize(("meaning", "expected"), [("add", [1, 4, 6]), ("replace", [1, 4])])
def test_file_that_returns_to_an_earlier_content_is_not_doubled(dataflow, put, meaning, expected):
    update_dataflow(dataflow, on_change=meaning, actor=operator())
    put("other.csv", 1)

    for number in (4, 6, 4):
        put("stock.csv", number)
        assert run_to_end(dataflow).status == "success"

    assert points(dataflow) == expected


def test_replacement_that_fails_leaves_the_earlier_rows(dataflow, put, s3, bucket):
    update_dataflow(dataflow, on_change="replace", actor=operator())
    put("stock.csv", 4)
    run_to_end(dataflow)
    s3.put(bucket, "in/stock.csv", members_csv(1, 1))

    assert run_to_end(dataflow).status == "failed"
    assert points(dataflow) == [4]


def test_replacing_removes_only_its_own_dataflows_rows(dataflow, put):
    twin = dataflow_from(dataflow.selection, dataset=dataflow.dataset, on_change="replace")
    put("stock.csv", 4)
    run_to_end(dataflow)
    run_to_end(twin)
    put("stock.csv", 6)

    run_to_end(twin)

    assert points(dataflow) == [4, 6]


def test_times_do_not_decide_what_is_new(sandbox, tmp_path):
    (tmp_path / "small.csv").write_bytes(members_csv(1))
    dataflow = make_dataflow(sandbox, tmp_path)
    run_to_end(dataflow)
    (tmp_path / "huge.csv").write_bytes(members_csv(1, first=2))
    os.utime(tmp_path / "huge.csv", (0, 0))
    os.utime(tmp_path / "small.csv", (2**31, 2**31))

    assert run_to_end(dataflow).status == "success"
    assert points(dataflow) == [1, 2]


def test_version_whose_rows_were_replaced_is_not_taken_for_loaded(dataflow, put):
    for meaning, number in (("replace", 4), ("replace", 6), ("add", 4)):
        update_dataflow(dataflow, on_change=meaning, actor=operator())
        put("stock.csv", number)
        run_to_end(dataflow)

    assert points(dataflow) == [6, 4]


def test_folders_that_writers_keep_for_themselves_are_skipped(dataflow, put):
    for folder in ("_temporary/0/", ".staging/", "day=1/_delta_log/", "day=1/"):
        put(f"{folder}part-0.csv", 1)

    assert (run_to_end(dataflow).files_without_data, points(dataflow)) == (3, [1])


def test_each_row_can_be_traced_to_its_files_version(dataflow, put, bucket):
    update_dataflow(dataflow, on_change="add", actor=operator())
    for number in (4, 6):
        put("stock.csv", number)
        run_to_end(dataflow)

    origins = {}
    for file in dataflow.dataset.table.live_files:
        with get_lake().open(file.key) as content:
            rows = pl.read_parquet(content.read()).select("points", BATCH, INPUT)
        for number, batch, input in rows.iter_rows():
            origins[number] = BatchInput.objects.get(batch=batch, number=input)

    assert sorted(origins) == [4, 6]
    for number, source in origins.items():
        assert source.path == f"/{bucket}/in/stock.csv"
        assert hashlib.md5(members_csv(1, first=number)).hexdigest() in source.version
