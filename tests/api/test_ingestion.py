"""What becomes of an uploaded batch's rows."""

import copy
import io
import json
from datetime import date, timedelta

import polars as pl
import pytest

from apps.dataflows.models import Mapping, MappingVersion
from apps.datasets import compaction
from apps.datasets.schemas import update_schema
from apps.datasets.services import set_key
from apps.jobs.services import enqueue
from apps.orgs.actors import inside
from tests.api.uploading import SCHEMA, TEXT, Sender, counts, lines
from tests.factories import operator, work

ONE, TWO = {"id": "a", "person": {"name": "Åsa"}}, {"id": "b", "points": 2}
CSV = "id,person.name,points\na,Åsa,\nb,,2\n"
PARTIAL = {"partialIngestionPercent": 100}


@pytest.fixture
def api(prod):
    return Sender(prod)


def parquet(records):
    pl.DataFrame(records).write_parquet(file := io.BytesIO())
    return file.getvalue()


def add_fields(api):
    schema = copy.deepcopy(SCHEMA)
    schema["properties"]["tier"] = schema["properties"]["person"]["properties"]["city"] = TEXT
    with inside(api.sandbox):
        update_schema(api.dataset.schema, schema, actor=operator())


@pytest.mark.parametrize(
    ("format", "contents"),
    [
        ("json", [json.dumps([ONE, TWO]).encode()]),
        ("json", [json.dumps(ONE, indent=1).encode(), json.dumps(TWO).encode()]),
        ("json", [lines(ONE, TWO)]),
        ("json", [json.dumps(lines(ONE, TWO).decode()).encode()]),
        ("csv", [CSV.encode()]),
        ("csv", [json.dumps(CSV).encode()]),
        ("csv", ['"ID","person.name"\n"a","Åsa"'.encode(), b"points,id\n2,b\n"]),
        ("parquet", [parquet([ONE]), parquet([TWO])]),
    ],
)
def test_every_form_gives_the_same_records(api, format, contents):
    batch = api.load(*contents, format=format)

    assert counts(batch) == ("success", 2, 2, 0)
    assert api.stored("id", "person", "points") == [("a", {"name": "Åsa"}, None), ("b", None, 2)]


@pytest.mark.parametrize("format", ["json", "csv", "parquet"])
def test_unknown_field_rejects_its_row_until_the_schema_has_it(api, format):
    # Enough rows for the fast JSON reader to learn their layout.
    plain = [
        {"id": f"p{n}", "tier": None, "person": {"name": "P", "city": None}} for n in range(60)
    ]
    odd = [plain[0] | {"id": "x", "tier": "gold"}]
    odd += [plain[0] | {"id": "y", "person": {"name": "Y", "city": "Oslo"}}]
    rows = odd + plain
    table = "".join(
        f"{row['id']},{row['tier'] or ''},{row['person']['name']},{row['person']['city'] or ''}\n"
        for row in rows
    )
    csv = f"id,tier,person.name,person.city\n{table}".encode()
    content = {"json": lines(*rows), "csv": csv, "parquet": parquet(rows)}[format]

    batch = api.load(content, format=format, **PARTIAL)

    assert counts(batch) == ("success", 62, 60, 2)
    assert batch["errors"][0]["code"] == "INGEST-1906-400"
    assert "no field tier" in batch["errors"][0]["description"]
    first, second = api.failed(batch)
    assert (first["tier"], second["_errors"][0]["code"]) == ("gold", "1906")
    assert counts(api.finish(batch["id"], "REPLAY")) == ("success", 2, 0, 2)
    add_fields(api)
    assert counts(api.finish(batch["id"], "REPLAY")) == ("success", 2, 2, 0)
    assert api.stored("id", "tier", "person")[60:] == [
        ("x", "gold", {"name": "P", "city": None}),
        ("y", None, {"name": "Y", "city": "Oslo"}),
    ]
    assert "no open failed rows" in api.act(batch["id"], "REPLAY").json()["detail"]


def test_bad_rows_of_files_with_and_without_unknown_columns_are_all_kept(api):
    contents = b"id,points,tier\na,x,\nb,1,gold\nc\n", b"id,points\nd,y\ne,5\n"

    batch = api.load(*contents, **PARTIAL)

    assert counts(batch) == ("success", 5, 1, 4)
    found = [(row.get("id"), row["_errors"][0]["code"]) for row in api.failed(batch)]
    assert found == [("a", "1901"), ("b", "1906"), (None, "1401"), ("d", "1901")]


def test_one_bad_row_fails_the_batch_unless_the_threshold_allows_it(api):
    content = b"id,points\n" + b"a,1\n" * 19 + b"b,lots\n"

    assert counts(api.load(content)) == ("failed", 20, 0, 20)
    assert counts(api.load(content, partialIngestionPercent=4.99)) == ("failed", 20, 0, 20)
    assert api.stored("id") == []
    assert counts(api.load(content, partialIngestionPercentage="5")) == ("success", 20, 19, 1)


def test_without_diagnostics_there_is_only_the_count(api):
    batch = api.load(b"id,points\na,x\n", enableErrorDiagnostics=False)

    assert "INGEST-1211-400" in [error["code"] for error in batch["errors"]]
    assert api.failed(batch) == []


@pytest.mark.parametrize(
    ("content", "words"), [(b"", "is empty"), (b"id;points\na;1\n", "inputFormat.delimiter")]
)
def test_unreadable_file_fails_the_batch_whatever_the_threshold(api, content, words):
    batch = api.load(content, **PARTIAL)

    assert batch["status"] == "failed"
    assert words in batch["errors"][0]["description"]


def test_ambiguous_dates_fail_until_their_order_is_given(api):
    content = b"id,joined\na,03/04/2031\n"

    refused = api.load(content, **PARTIAL)
    api.load(content, settings={"dateOrder": "mdy"})

    assert refused["status"] == "failed"
    assert "inputFormat.dateOrder" in refused["errors"][0]["description"]
    assert api.stored("joined") == [str(date(2031, 3, 4))]


def test_mapping_set_is_applied_at_its_version_and_replay_takes_the_newest(api):
    rules = [{"sourceType": "ATTRIBUTE", "source": "member", "destination": "id"}]
    plain = {"sourceType": "ATTRIBUTE", "source": "score", "destination": "points"}
    mended = plain | {"sourceType": "EXPRESSION", "source": 'score == "none" ? "0" : score'}
    with inside(api.sandbox):
        mapping = Mapping.objects.create(sandbox=api.sandbox)
        for number, rule in enumerate((plain, mended)):
            own = {"mapping": mapping, "number": number, "rules": [*rules, rule]}
            MappingVersion.objects.create(sandbox=api.sandbox, **own)
    tags = {"aep_sip_mapper": [f"mapping-set-id:{mapping}", "mapping-set-version:0"], "by": ["me"]}

    batch = api.load(b"member,score,note\na,1,hi\nb,none,ho\n", tags=tags, **PARTIAL)

    assert (counts(batch), batch["tags"]) == (("success", 2, 1, 1), tags)
    assert counts(api.finish(batch["id"], "REPLAY")) == ("success", 1, 1, 0)
    assert api.stored("id", "points") == [("a", 1), ("b", 0)]
    tags["aep_sip_mapper"][1] = "mapping-set-version:2"
    assert api.ask(tags=tags).json()["detail"].startswith("tags.aep_sip_mapper:")


def test_the_datasets_key_is_obeyed(api):
    with inside(api.sandbox):
        set_key(api.dataset, ["id"], actor=operator())

    api.load(b"id,points\na,1\nb,1\n")
    batch = api.load(b"id,points\nb,2\n", b"id,points\nb,3\nc,3\n")

    assert batch["metrics"]["skippedRecordCount"] == 1
    assert api.stored("id", "points") == [("a", 1), ("b", 3), ("c", 3)]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_predecessors_go_only_when_the_new_batch_lands_and_return_with_its_revert(api, key):
    with inside(api.sandbox):
        set_key(api.dataset, key, actor=operator())
    api.load(b"id\nother\n")
    old = api.load(b"id,points\na,1\nb,1\nc,x\n", **PARTIAL)
    replacing = {"replay": {"predecessors": [old["id"]], "reason": "replace"}}

    assert api.load(b"id,points\na,x\n", **replacing)["status"] == "failed"
    assert api.stored("id") == ["other", "a", "b"]

    rival = api.create(**replacing)
    api.call("PUT", api.file(rival), b"id\nrival\n")
    new = api.load(b"id,points\na,2\n", **replacing)
    assert api.finish(rival)["status"] == "failed"
    assert api.stored("id", "points") == [("other", None), ("a", 2)]
    assert (api.read(old["id"])["status"], api.failed(old)) == ("inactive", [])
    assert api.ask(**replacing).json()["detail"].startswith("replay.predecessors:")

    assert api.act(new["id"], "REVERT").json()["status"] == "inactive"
    assert api.stored("id", "points") == [("other", None), ("a", 1), ("b", 1)]
    assert (api.read(old["id"])["status"], len(api.failed(old))) == ("success", 1)


@pytest.mark.parametrize("key", [[], ["id"]])
def test_predecessor_in_a_merged_file_goes_and_returns(api, key, monkeypatch):
    monkeypatch.setattr(compaction, "SETTLED_AFTER", timedelta(0))
    with inside(api.sandbox):
        set_key(api.dataset, key, actor=operator())
    _, old, _ = (api.load(f"id\n{name}\n".encode()) for name in "abc")
    with inside(api.sandbox):
        enqueue(compaction.CompactDataset, api.dataset.pk, sandbox_id=api.sandbox.pk)
        work()
        assert api.dataset.table.live_files.count() == 1

    new = api.load(b"id\nd\n", replay={"predecessors": [old["id"]]})

    assert api.stored("id") == ["a", "c", "d"]
    assert api.act(new["id"], "REVERT").status_code == 200
    assert sorted(api.stored("id")) == ["a", "b", "c"]


def test_preview_shows_the_first_file_as_written_while_the_batch_is_open(api):
    batch = api.create()
    api.call("PUT", api.file(batch), b"id;n\n007;1\nb;2\n")
    path = api.file(batch).replace("files/a.csv", "preview")

    shown = api.call("GET", path, delimiter=";", nrow=1).json()

    assert shown["formatParams"]["delimiter"] == ";"
    assert shown["preview"] == {
        "columns": [{"cid": "c0", "name": "id"}, {"cid": "c1", "name": "n"}],
        "rows": [{"c0": "007", "c1": "1"}],
    }
    api.finish(batch)
    assert api.call("GET", path).status_code == 400
