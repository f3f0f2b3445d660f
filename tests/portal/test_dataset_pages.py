import copy
import io
from datetime import timedelta

import polars as pl
import pytest
from django.db.models import F

from apps.datasets.models import Batch, Dataset
from apps.monitoring.models import DatasetSize
from apps.portal.base import path_to
from tests import factories
from tests.portal.visiting import Visitor


def test_a_dataset_shows_its_rows_and_what_feeds_it(viewer, load):
    dataflow = load(120).dataflow

    assert "Holds 120 rows" in viewer.open("dataset", dataflow.dataset).text
    assert f"Fed by {dataflow}" in viewer.text
    assert "m100 " in viewer.text
    assert "m101 " not in viewer.text
    assert "Revert" not in viewer.text


@pytest.mark.parametrize(
    ("format", "read", "first"),
    [
        ("csv", pl.read_csv, "'=1"),
        ("jsonl", pl.read_ndjson, "=1"),
        ("parquet", pl.read_parquet, "=1"),
    ],
)
def test_a_download_keeps_a_formula_as_text(viewer, load, tmp_path, format, read, first):
    (tmp_path / "a.csv").write_text("id,email,tier,points\n=1,a@shop.example,gold,1\n")

    viewer.open("dataset-download", load(1).dataflow.dataset, format=format)

    assert sorted(read(io.BytesIO(viewer.content))["id"]) == [first, "m1"]


def test_an_unknown_download_format_is_refused(viewer, sandbox):
    viewer.open("dataset-download", factories.make_dataset(sandbox), format="xls")

    assert viewer.response.status_code == 400


@pytest.mark.parametrize("reload", ["yes", "no"])
def test_reverting_asks_whether_to_load_the_source_again(admin, load, reload):
    [batch] = load(3).batches

    assert "is required" in admin.open("batch-revert", batch).submit().text
    assert "Holds 0 rows" in admin.submit(reload=reload).text
    assert Batch.objects.get().reload_source == (reload == "yes")
    assert "Only a successful batch" in admin.open("batch-revert", batch).text


def test_a_dataset_is_made_from_a_schema_with_a_key(admin, sandbox):
    taken = factories.make_dataset(sandbox)
    assert taken.schema.name in admin.open("new-dataset", search="members").text

    admin.open("schema-new-dataset", taken.schema)
    assert "already a dataset named" in admin.submit().text
    assert "Key id. A newer row" in admin.submit(name="People", key="id").text
    assert "No rows yet" in admin.text
    assert "None, so every row" in admin.open("dataset-edit", latest()).submit(key=None).text


def test_renaming_keeps_the_slug_and_refuses_a_stale_form(admin, sandbox, load):
    other, dataset = factories.make_dataset(sandbox), load(1).dataflow.dataset
    other_tab = copy.copy(admin.open("dataset-edit", dataset))

    assert "already a dataset" in admin.submit(name=other.name).text
    assert "only while the dataset has no records" in admin.submit(name="Fans", key="id").text
    assert "Fans Edit" in admin.submit(name="Fans", description="Who they are").text
    assert "nothing was saved" in other_tab.submit(name="Foes").text
    assert (latest().name, latest().slug, latest().key) == ("Fans", dataset.slug, [])


def test_a_batch_has_a_page_with_its_errors_and_files(admin, viewer, load):
    [batch] = load(97, 3, error_threshold=10).batches

    assert path_to(batch.sandbox, "batch", batch) in viewer.open("dataset-batches", latest()).markup
    assert "Received 100 Ingested 97 Failed 3" in viewer.open("batch", batch).text
    assert "INGEST-1901-400 3" in viewer.text
    assert "members.csv" in viewer.text
    assert "Revert" not in viewer.text
    assert "Revert" in admin.open("batch", batch).text
    assert "Nothing matches" in viewer.open("dataset-batches", latest(), status="failed").text


def test_a_reader_of_datasets_alone_learns_nothing_of_sources(sandbox, load):
    run = load(1, 1)
    reader = Visitor(factories.make_member(sandbox, "", ["datasets.view"]), sandbox)

    for route, subject in [("dataset-batches", latest()), ("batch", run.batches[0])]:
        assert reader.open(route, subject).response.status_code == 200
        assert run.dataflow.name not in reader.text
        assert "members.csv" not in reader.text


def test_size_follows_loads_and_reverts(admin, load):
    [batch] = load(12).batches
    DatasetSize.objects.update(hour=F("hour") - timedelta(days=2))
    admin.open("batch-revert", batch).submit(reload="no")

    rows, _ = admin.open("dataset-size", latest(), period="7d").response.context["charts"]

    assert list(rows.values) == [0, 0, 0, 0, 12, 12, 0]


def test_a_dataset_lists_its_dataflows_with_their_last_runs(viewer, load):
    dataflow = load(1, 1).dataflow

    viewer.open("dataset-dataflows", dataflow.dataset)

    assert f"{dataflow} Enabled {dataflow.selection.account.source_label} Failed" in viewer.text


def latest():
    return Dataset.objects.latest("pk")
