from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.dataflows.runs import accept_run, retry_run, upload_and_run
from apps.sources.models import Upload
from apps.sources.uploads import create_upload_selection
from tests.factories import dataflow_from, finished, members_csv, operator, stored, sweep


@pytest.fixture
def dataflow(sandbox):
    return dataflow_from(create_upload_selection(sandbox, actor=operator()))


def upload(dataflow, name, content):
    return upload_and_run(dataflow, name, [content[:9], content[9:]], actor=operator())


def waiting(lake):
    return len(list(lake.glob("*/uploads/*")))


def test_upload_is_deleted_once_loaded_and_never_loads_twice(dataflow, lake):
    runs = [finished(upload(dataflow, "a.csv", members_csv(3))) for _ in range(2)]

    assert [(run.ingested, run.files_already_loaded) for run in runs] == [(3, 0), (0, 1)]
    assert (len(stored(dataflow.dataset)), waiting(lake)) == (3, 0)


def test_failed_upload_waits_to_be_accepted_and_blocks_no_other(dataflow, lake):
    failed = finished(upload(dataflow, "bad.csv", members_csv(7, 3)))

    assert finished(upload(dataflow, "good.csv", members_csv(2))).ingested == 2
    assert waiting(lake) == 1
    assert finished(accept_run(failed, actor=operator())).ingested == 7


def test_corrected_upload_takes_the_place_of_the_failed_one(dataflow, lake):
    finished(upload(dataflow, "a.csv", members_csv(7, 3)))

    assert finished(upload(dataflow, "a.csv", members_csv(10))).ingested == 10
    assert waiting(lake) == 0


def test_upload_that_is_still_queued_is_not_overwritten(dataflow):
    queued = upload(dataflow, "a.csv", members_csv(1))

    with pytest.raises(ValidationError, match="still being loaded"):
        upload(dataflow, "a.csv", members_csv(2))
    assert finished(queued).ingested == 1


def test_upload_expires_and_its_retry_says_so(dataflow, lake):
    failed = finished(upload(dataflow, "a.csv", members_csv(7, 3)))
    Upload.objects.update(created_at=timezone.now() - timedelta(days=8))

    sweep()

    assert waiting(lake) == 0
    assert "upload it again" in finished(retry_run(failed, actor=operator())).cause
