import copy
import io
import json

import polars as pl
import pytest

from apps.datasets.models import Batch, IdentityField, Schema
from forebay.engine.schema import standard
from tests import factories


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


def test_a_schema_can_be_pasted(admin):
    admin.open("new-schema").submit(name="Members", definition=json.dumps(factories.MEMBER_SCHEMA))

    assert "tier Text One of gold, silver" in admin.text


def test_a_schema_can_be_composed(admin):
    groups = list(standard.FIELD_GROUPS)
    admin.open("new-schema")

    admin.submit(name="Visits", made_from="class", schema_class=standard.EVENT, field_groups=groups)

    assert "person.birthDate Date" in admin.text
    assert Schema.objects.get().behaviour == "time-series"


def test_a_schema_with_data_can_gain_a_field_but_not_lose_one(admin, load):
    admin.open("schema-edit", load(1).dataflow.dataset.schema)
    changed = copy.deepcopy(factories.MEMBER_SCHEMA)
    changed["properties"]["city"] = changed["properties"].pop("tier")

    admin.submit(definition=json.dumps(changed))
    assert "tier" in admin.response.context["form"].non_field_errors()[0]

    changed["properties"]["tier"] = changed["properties"]["city"]
    assert "city Text" in admin.submit(definition=json.dumps(changed)).text


def test_identities_can_be_added_and_removed(admin, sandbox):
    schema = factories.make_dataset(sandbox).schema

    assert (
        "id (CRM) Primary" in admin.open("schema", schema).submit(namespace="CRM", primary=1).text
    )
    assert "only one primary" in admin.submit(path="emailHash", namespace="Email", primary=1).text
    admin.press("schema", schema, remove=IdentityField.objects.get().public_id)
    assert not IdentityField.objects.exists()
