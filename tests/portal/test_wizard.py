import hashlib
import json

import pytest

from apps.dataflows.models import Dataflow, Run
from apps.datasets.models import Dataset, Schema
from apps.sources.accounts import create_account
from apps.sources.models import Upload
from tests import factories
from tests.factories import MEMBER_SCHEMA, members_csv, stored, work
from tests.portal.visiting import extras, finish, to_details, to_mapping

DIGEST = hashlib.sha256(b"member1@shop.example").hexdigest()


@pytest.fixture
def account(operator, sandbox, s3):
    bucket = s3.new_bucket()
    s3.put(bucket, "loyalty/members.csv", members_csv(996, 4))
    s3.put(bucket, "orders/a.csv", b"n\n1\n")
    s3.put(bucket, "orders/2026/b.csv", b"n\n2\n")
    values = s3.account | {"bucket": bucket}
    return create_account(sandbox, "s3", "Shop", values, actor=operator.actor)


def test_a_file_in_s3_becomes_a_dataset(operator, account):
    assert "loyalty Opening… orders" in operator.open("browse", account).text
    assert "loyalty/ members.csv" in operator.open("browse", account, search="MEM").text
    operator.press("browse", account, path=f"/{account.settings['bucket']}/loyalty/members.csv")
    assert "5 columns, first 100 rows" in operator.text
    assert "No mail server is set up" in operator.submit().text
    operator.submit(partial="on", error_threshold="10", email="ops@shop.example", alerts="failure")
    assert "hx-trigger" in operator.markup
    work()
    assert "996 of 1,000 are whole numbers" in operator.reload().text

    operator.submit({"Hash email": "on", "Type of points": "long", "Keep note": None})
    run = finish(operator.submit())

    assert (run.received, run.ingested, run.failed, run.new_columns) == (1000, 996, 4, [])
    first = stored(run.dataflow.dataset)[0]
    assert first == {"id": "m1", "email": DIGEST, "tier": "gold", "points": 1}
    [subscription] = run.dataflow.subscriptions.filter(channel="email")
    assert (subscription.rule, subscription.user.email) == ("failure", "ops@shop.example")


def test_a_folder_can_take_the_place_of_the_chosen_file(operator, account):
    root = f"/{account.settings['bucket']}"
    operator.press("browse", account, path=f"{root}/loyalty/members.csv").submit().submit()
    work()

    operator.press("draft-data", Dataflow.objects.get(), path=f"{root}/orders/").submit().submit()
    work()

    assert stored(finish(operator.reload().submit().submit()).dataflow.dataset) == [
        {"n": 2},
        {"n": 1},
    ]


def test_columns_can_be_renamed_required_and_added(admin):
    to_mapping(admin, b"first name,n\nkelp,1\n")
    added = extras(
        ("from", "STATIC", "7", "long"), ("loud", "EXPRESSION", "upper(${first name})", "")
    )

    admin.submit({"Field name for first name": "given name", "Required n": "on"}, **added)

    dataset = finish(admin).dataflow.dataset
    assert stored(dataset) == [{"given name": "kelp", "n": 1, "from": 7, "loud": "KELP"}]
    assert dataset.schema.document["required"] == ["n"]


def test_a_nested_field_can_be_hashed_or_dropped(admin):
    record = {"who": {"email": "member1@shop.example", "age": 3}, "tags": ["a"], "a.b": 1}
    to_mapping(admin, json.dumps([record]).encode(), "people.json")

    run = finish(admin.submit({"Hash who.email": "on", "Keep who.age": None}))

    assert stored(run.dataflow.dataset) == [{"who": {"email": DIGEST}, "tags": ["a"], "a.b": 1}]
    assert run.new_columns == []


@pytest.mark.parametrize("target", ["paste", "schema", "dataset"])
def test_a_given_schema_is_matched_by_name(admin, sandbox, target):
    existing = factories.make_dataset(sandbox)
    chosen = {"schema": existing.schema.public_id, "dataset": existing.public_id}
    to_mapping(admin, members_csv(1), target=target, definition=json.dumps(MEMBER_SCHEMA), **chosen)
    assert "requires emailHash" in admin.submit().text

    admin.submit({"Source for emailHash": "email", "Hash emailHash": "on"})
    work()
    assert "Columns not loaded: note #" in admin.reload().text
    run = finish(admin)

    dataset = run.dataflow.dataset
    assert stored(dataset) == [{"id": "m1", "emailHash": DIGEST, "tier": "gold", "points": 1}]
    assert (dataset == existing) == (target == "dataset")
    assert (dataset.schema == existing.schema) == (target != "paste")


@pytest.mark.parametrize(
    ("labelled", "added", "refusal"),
    [
        ({"Field name for tier": "id"}, {}, "Two fields are named id"),
        ({"Field name for tier": " "}, {}, "Every field needs a name"),
        ({}, extras(("x", "EXPRESSION", "upper(teir)", "")), 'Did you mean "tier"'),
    ],
)
def test_a_refused_mapping_is_explained_on_its_step(admin, labelled, added, refusal):
    to_mapping(admin, members_csv(1)).submit(labelled, **added)

    assert refusal in admin.text
    assert admin.path.endswith("/mapping/")


@pytest.mark.parametrize(
    ("details", "refusal"),
    [
        ({"target": "paste", "definition": "{"}, "This is not JSON"),
        ({"target": "paste", "definition": "[]"}, "must be a JSON object"),
        ({"partial": "on", "error_threshold": ""}, "is required"),
        ({"partial": "on", "error_threshold": "101"}, "less than or equal to 100"),
        ({"row_filter": 'teir == "gold"'}, 'Did you mean "tier"'),
        ({"name": "a\0b"}, "Null characters"),
    ],
)
def test_refused_details_block_the_later_steps(admin, details, refusal):
    assert refusal in to_details(admin, members_csv(1)).submit(**details).text
    assert admin.press("draft-review", Dataflow.objects.get()).path.endswith("/details/")


def test_a_field_that_another_dataflow_hashes_starts_hashed(admin):
    first = finish(to_mapping(admin, members_csv(1)).submit({"Hash email": "on"}))

    to_mapping(admin, members_csv(1), target="dataset", dataset=first.dataflow.dataset.public_id)

    assert (admin.value("Hash email"), admin.value("Hash id")) == (["on"], None)


def test_an_undecodable_file_can_be_given_its_encoding(admin):
    admin.upload("new-dataflow", filename="a.csv", content="city;n\nMalmö;1\n".encode("latin-1"))
    assert admin.submit().path.endswith("/data/")
    assert "utf-8" in admin.text.lower()

    assert "Malmö" in admin.submit(encoding="latin-1", go="data").text
    assert admin.value("delimiter") == [";"]


def test_an_empty_upload_is_explained_and_can_be_replaced(admin):
    assert "Choose a file" in admin.press("new-dataflow").text
    assert "empty" in admin.upload("new-dataflow", filename="a.csv", content=b"").text

    admin.upload("draft-data", Dataflow.objects.get(), filename="b.csv", content=b"n\nkelp\n")

    assert "kelp" in admin.text
    assert Dataflow.objects.get().name == "b"
    assert [upload.name for upload in Upload.objects.all()] == ["b.csv"]


def test_going_back_loses_nothing_and_keeps_no_row_values(admin):
    to_mapping(admin, members_csv(1)).submit({"Hash email": "on"}, go="details")
    admin.submit(partial="on", error_threshold="200", go="data").submit()
    assert admin.value("error_threshold") == ["200"]

    assert admin.submit(error_threshold="2").value("Hash email") == ["on"]
    assert "shop.example" not in json.dumps(Dataflow.objects.get().answers)


def test_a_preview_shows_mapped_rows_and_saves_nothing(admin):
    assert DIGEST in to_mapping(admin, members_csv(1)).submit({"Hash email": "on"}, preview=1).text
    assert DIGEST not in admin.reload().text


def test_a_refused_finish_creates_nothing(admin, monkeypatch):
    to_mapping(admin, members_csv(1)).submit()
    work()
    admin.reload()
    monkeypatch.setattr("apps.dataflows.drafts.start_run", lambda *_, **__: Run().full_clean())

    assert admin.submit().path.endswith("/review/")
    assert not Schema.objects.exists()
    assert not Dataset.objects.exists()
    assert Dataflow.objects.get().is_draft


def test_finishing_twice_starts_one_run(admin):
    dataflow = finish(to_mapping(admin, members_csv(1)).submit()).dataflow

    assert "Upload another file" in admin.press("draft-review", dataflow).text
    assert Run.objects.count() == 1


def test_discarding_a_draft_removes_its_upload(admin):
    to_mapping(admin, members_csv(1))
    assert "Resume" in admin.open("dataflows").text

    assert "No dataflows yet" in admin.press("draft-discard", Dataflow.objects.get()).text
    assert not Upload.objects.exists()


def test_markup_in_names_and_cells_stays_text(admin):
    content = b"<u>head,n\n<u>cell,1\n<u>bad,x\n"
    pages = [admin.upload("new-dataflow", filename="<u>f.csv", content=content).markup]
    pages += [admin.submit().markup, admin.submit(partial="on", error_threshold="50").markup]
    work()
    pages += [admin.reload().markup, admin.submit({"Type of n": "long"}).markup]
    run = finish(admin)
    dataflow, dataset = run.dataflow, run.dataflow.dataset
    for page in (
        *(("run", run), ("dataflow", dataflow), ("dataflow-mapping", dataflow), ("home",)),
        *(("dataset", dataset), ("schema", dataset.schema), ("alerts",), ("audit",)),
    ):
        pages.append(admin.open(*page).markup)

    assert all("&lt;u&gt;" in page and "<u>" not in page for page in pages)
    disposition = admin.open("dataset-download", dataset).response["Content-Disposition"]
    assert disposition == 'attachment; filename="uf.csv"'


def test_a_hashed_column_can_be_the_key_but_a_dropped_one_cannot(admin):
    to_mapping(admin, b"email,n\na@shop.example,1\nA@shop.example,2\n", key="email")
    admin.submit({"Keep email": None})
    work()
    assert "key column email is not loaded" in admin.reload().submit().text
    assert not Dataset.objects.exists()

    admin.open("draft-mapping", Dataflow.objects.get())
    dataset = finish(admin.submit({"Keep email": "on", "Hash email": "on"})).dataflow.dataset

    assert (dataset.key, [row["n"] for row in stored(dataset)]) == (["email"], [2])


@pytest.mark.parametrize(("size", "kept"), [(4, ["år.csv"]), (9, [])])
def test_a_streamed_upload_is_kept_only_if_it_is_whole(admin, size, kept):
    headers = {"X-File-Name": "..%2F%C3%A5r.csv", "X-File-Size": str(size)}
    path = admin.open("new-dataflow").path

    sent = admin.client.post(path, b"n\n1\n", "application/octet-stream", headers=headers)

    assert ("cut short" in admin.get(sent["Location"]).text) == (not kept)
    assert [upload.name for upload in Upload.objects.all()] == kept
    assert Dataflow.objects.count() == len(kept)
