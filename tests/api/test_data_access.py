"""What Data Access serves."""

import io

import polars as pl
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.datasets import compaction
from apps.datasets.schemas import update_schema
from apps.datasets.services import set_key
from apps.orgs.actors import inside
from apps.orgs.models import AuditEntry
from tests.api.calling import headers_of
from tests.api.uploading import EXPORT, SCHEMA, TEXT, Sender
from tests.factories import operator


@pytest.fixture
def api(prod):
    return Sender(prod)


def listed(api, batch):
    """Each file, with the entry that its link lists."""
    files = api.call("GET", f"{EXPORT}/batches/{batch['id']}/files").json()["data"]
    return [(f, api.call("GET", f["_links"]["self"]["href"]).json()["data"][0]) for f in files]


def served(api, batch):
    rows = []
    for file, entry in listed(api, batch):
        content = api.call("GET", entry["_links"]["self"]["href"]).getvalue()
        frame = pl.read_parquet(io.BytesIO(content))
        assert (len(content), len(frame)) == (int(entry["length"]), file["records"])
        rows += frame.to_dicts()
    return rows


def preview(api):
    return api.call("GET", f"{EXPORT}/datasets/{api.dataset.public_id}/preview").json()["data"]


def test_file_has_todays_fields_and_no_others(api):
    batch = api.load(b"id,points\na,1\n")
    [(_, before)] = listed(api, batch)
    wider = SCHEMA | {"properties": SCHEMA["properties"] | {"tier": TEXT}}
    with inside(api.sandbox):
        update_schema(api.dataset.schema, wider, actor=operator())

    assert served(api, batch) == [dict.fromkeys(wider["properties"]) | {"id": "a", "points": 1}]
    assert api.call("GET", before["_links"]["self"]["href"]).status_code == 404
    api.act(batch["id"], "REVERT")
    assert served(api, batch) == preview(api) == []


def test_merged_file_serves_each_batch_its_own_live_rows(api, monkeypatch):
    monkeypatch.setattr(compaction, "MOST_SMALL_FILES", 2)
    with inside(api.sandbox):
        set_key(api.dataset, ["id"], actor=operator())
    batches = [api.load(f"id\n{ids}\n".encode()) for ids in ("a\nb", "c", "d\ne", "b\nc")]
    with inside(api.sandbox):
        assert api.dataset.table.live_files.exclude(last_batch=None).exists()

    found = ["".join(row["id"] for row in served(api, batch)) for batch in batches]

    assert found == ["a", "", "de", "bc"]
    assert "".join(row["id"] for row in preview(api)) == "bcdea"


def test_range_and_head_agree_with_the_whole(api):
    [(_, entry)] = listed(api, api.load(b"id\na\nb\n"))
    href = entry["_links"]["self"]["href"]
    whole = api.call("GET", href).getvalue()

    parts = [api.call("GET", href, headers={"Range": f"bytes={at}"}) for at in ("0-99", "100-")]

    assert [part.status_code for part in parts] == [206, 206]
    assert b"".join(part.getvalue() for part in parts) == whole
    assert api.call("HEAD", href)["Content-Length"] == str(len(whole))


def test_preview_starts_with_the_newest_batch_and_goes_on_to_older_ones(api):
    for name in "ab":
        api.load(b"id\n" + "".join(f"{name}{n}\n" for n in range(70)).encode())

    expected = [f"b{n}" for n in range(70)] + [f"a{n}" for n in range(30)]
    assert [row["id"] for row in preview(api)] == expected


def test_failed_batchs_input_needs_the_unmasking_permission_and_is_audited(api):
    content = b"id,points\na,secret\n"
    path = f"{EXPORT}/batches/{api.load(content)['id']}/failed"
    engineer = headers_of(api.sandbox, "engineer")

    [entry] = api.call("GET", path, headers=engineer).json()["data"]

    href = entry["_links"]["self"]["href"]
    assert (entry["name"], entry["length"]) == ("in/0", str(len(content)))
    assert api.call("GET", href, headers=engineer).status_code == 403
    assert api.call("GET", href).getvalue() == content
    with inside(api.sandbox):
        assert AuditEntry.objects.filter(action="Reveal").count() == 1
    landed = api.load(b"id\na\n")["id"]
    assert api.call("GET", f"{EXPORT}/batches/{landed}/failed").json()["data"] == []


def test_listing_takes_as_many_queries_for_many_files_as_for_one(api):
    def queries(files):
        batch = api.load(*[b"id,points\na,x\n"] * files)["id"]
        with CaptureQueriesContext(connection) as made:
            assert len(api.call("GET", f"{EXPORT}/batches/{batch}/failed").json()["data"]) == files
        return len(made)

    assert queries(1) == queries(4)
