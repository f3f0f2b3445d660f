from pathlib import Path

import pytest
from django.core.exceptions import ValidationError

from apps.dataflows.lifecycle import delete_dataflow
from apps.dataflows.models import Target
from apps.datasets.deletion import EraseDataset, delete_dataset
from apps.datasets.models import Batch, DataFile, Dataset, Schema, StagingFolder
from apps.jobs.models import Job
from tests.factories import (
    make_dataflow,
    make_dataset,
    members_csv,
    operator,
    run_to_end,
    stored,
    sweep,
    work,
)


@pytest.fixture
def loaded(sandbox, tmp_path):
    """Makes a dataflow that has loaded good and bad rows."""
    (tmp_path / "members.csv").write_bytes(members_csv(9, 1))
    return lambda: run_to_end(make_dataflow(sandbox, tmp_path, error_threshold=50)).dataflow


def orphan(dataflow):
    dataset = dataflow.dataset
    delete_dataflow(dataflow, drops_failed_rows=True, actor=operator())
    return dataset


def files(settings):
    lake = Path(settings.FOREBAY_LAKE_URL)
    return {str(path.relative_to(lake)) for path in lake.rglob("*.parquet")}


@pytest.mark.parametrize("job_is_lost", [False, True])
def test_everything_of_it_goes_and_nothing_else(loaded, settings, job_is_lost):
    kept = loaded().dataset
    others, dataset = files(settings), orphan(loaded())
    Target.objects.create(sandbox=dataset.sandbox, dataset=dataset)
    assert len(files(settings)) == 2 * len(others) > 2

    delete_dataset(dataset, actor=operator())
    if job_is_lost:
        Job.objects.filter(kind=EraseDataset.name).update(state=Job.State.FAILED)
        sweep()
    else:
        work()

    assert files(settings) == others == set(DataFile.objects.values_list("key", flat=True))
    assert [Dataset.objects.get(), Batch.objects.get().dataset] == [kept, kept]
    assert (Schema.objects.count(), StagingFolder.objects.count()) == (2, 0)
    assert len(stored(kept)) == 9


def test_it_stays_while_a_dataflow_feeds_it_or_a_batch_is_open(loaded):
    dataflow = loaded()
    with pytest.raises(ValidationError, match=f"{dataflow} feeds this dataset"):
        delete_dataset(dataflow.dataset, actor=operator())

    dataset = orphan(dataflow)
    Batch.objects.update(status=Batch.Status.LOADING, completed_at=None)

    with pytest.raises(ValidationError, match="is open"):
        delete_dataset(dataset, actor=operator())
    assert len(stored(dataset)) == 9


def test_portal_asks_for_its_name(sandbox, client):
    dataset = make_dataset(sandbox)
    page = f"{sandbox.portal_path}datasets/{dataset.public_id}/"
    client.force_login(operator().user)

    assert f"{page}delete/" in client.get(page).text
    assert "That is not its name." in client.post(f"{page}delete/", {"name": "Other"}).text
    assert Dataset.objects.exists()
    assert client.post(f"{page}delete/", {"name": dataset.name}).status_code in (302, 303)
    assert not Dataset.objects.exists()
