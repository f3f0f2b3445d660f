import pytest

from apps.datasets.models import Batch
from apps.datasets.schemas import update_schema
from apps.portal.base import path_to
from tests.factories import MEMBER_SCHEMA, make_dataset, make_member, operator, stored, work
from tests.uploads import open_upload, upload

CONTENT = b"id,emailHash,city\nm1,ab,\nm2,cd,Tallinn\nbroken-line\n"


@pytest.fixture
def visit(client, sandbox):
    client.force_login(make_member(sandbox).user)

    def visit(route, *subject, method="get"):
        return getattr(client, method)(path_to(sandbox, route, *subject), follow=True)

    return visit


def test_upload_shows_with_its_failed_rows_which_can_be_replayed(visit, sandbox):
    dataset = make_dataset(sandbox)
    batch = upload(dataset, CONTENT, threshold=100)

    page = visit("batch", batch).text

    assert path_to(sandbox, "batch", batch) in visit("monitoring-batches").text
    assert "2 failed rows are still open" in page
    assert "Tallinn" in page and "broken-line" not in page
    assert "broken-line" in visit("batch", batch, method="post").text
    assert b"Tallinn" in visit("batch-failed-rows", batch).getvalue()

    fields = MEMBER_SCHEMA["properties"] | {"city": {"type": "string"}}
    update_schema(dataset.schema, MEMBER_SCHEMA | {"properties": fields}, actor=operator())
    for _ in range(2):
        assert "is being loaded" in visit("batch-replay", batch, method="post").text
    work()

    assert [row["city"] for row in stored(dataset)] == [None, "Tallinn"]
    assert "1 failed row is still open" in visit("batch", Batch.objects.get(replays=batch)).text


def test_open_batch_is_listed_and_can_be_aborted(visit, sandbox):
    batch = open_upload(make_dataset(sandbox), CONTENT)

    assert "Loading" in visit("dataset-batches", batch.dataset).text
    assert "is taking files" in visit("batch", batch).text
    assert "was aborted" in visit("batch-abort", batch, method="post").text
