from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.datasets import batches
from apps.datasets.diagnostics import has_failed_rows
from apps.datasets.models import DataFile
from apps.datasets.revert import revert_batch
from tests.factories import (
    make_dataflow,
    members_csv,
    operator,
    run_to_end,
    skip_backoff,
    stored,
    sweep,
    work,
)


@pytest.fixture
def dataflow(sandbox, tmp_path):
    return make_dataflow(sandbox, tmp_path, on_change="replace", error_threshold=50)


@pytest.fixture
def load(dataflow, tmp_path):
    def load(**files):
        for name, number in files.items():
            (tmp_path / f"{name}.csv").write_bytes(members_csv(1, 1, first=number))
        return run_to_end(dataflow).batches[0]

    return load


def points(dataflow):
    found = [row["points"] for row in stored(dataflow.dataset)]
    dataflow.dataset.table.refresh_from_db()
    assert dataflow.dataset.table.rows == len(found)
    return found


def revert(batch, reload_source=False):
    revert_batch(batch, reload_source=reload_source, actor=operator())


def test_revert_removes_only_that_batch_and_its_failed_rows(dataflow, load):
    first, second = load(a=1), load(b=2)

    revert(first)

    assert points(dataflow) == [2]
    assert (has_failed_rows(first), has_failed_rows(second)) == (False, True)
    with pytest.raises(ValidationError, match="Only a successful batch"):
        revert(first)


@pytest.mark.parametrize(("again", "expected"), [(True, [1]), (False, [])])
def test_source_is_loaded_again_only_if_asked(dataflow, load, again, expected):
    revert(load(a=1), reload_source=again)

    run_to_end(dataflow)

    assert points(dataflow) == expected


def test_reverting_replacements_restores_the_earlier_rows(dataflow, load):
    load(a=1, b=2, c=3)
    second, third = load(b=20), load(c=30)
    assert points(dataflow) == [1, 20, 30]

    with pytest.raises(ValidationError, match="revert the batches after it first"):
        revert(second)
    revert(third)
    assert points(dataflow) == [1, 3, 20]
    revert(second)
    assert points(dataflow) == [1, 2, 3]

    load(b=200)
    assert points(dataflow) == [1, 3, 200]


def test_reverted_rows_do_not_come_back_with_a_later_revert(dataflow, load):
    first, second = load(a=1, b=2), load(b=20)

    revert(first)
    assert points(dataflow) == [20]
    revert(second)

    assert points(dataflow) == []


def test_replacement_stands_once_the_replaced_files_are_swept(dataflow, load):
    load(a=1)
    second = load(a=10)
    DataFile.objects.exclude(kept_until=None).update(kept_until=timezone.now() - timedelta(1))
    sweep()

    with pytest.raises(ValidationError, match="no longer kept"):
        revert(second)
    assert points(dataflow) == [10]


def test_replacement_of_only_failed_rows_stands_once_they_are_swept(dataflow, load, tmp_path):
    (tmp_path / "b.csv").write_bytes(members_csv(0, 1))
    (tmp_path / "a.csv").write_bytes(members_csv(5, 1))
    first, second = load(), load(b=20)
    DataFile.objects.exclude(kept_until=None).update(kept_until=timezone.now())
    sweep()

    with pytest.raises(ValidationError, match="no longer kept"):
        revert(second)
    assert has_failed_rows(first)


def test_revert_while_a_newer_version_loads_leaves_only_that_version(
    dataflow, load, monkeypatch, tmp_path
):
    load(a=1)
    pending, read = [load(a=10)], batches.load

    def read_during_a_revert(*arguments, **options):
        while pending:
            revert(pending.pop())
        return read(*arguments, **options)

    monkeypatch.setattr(batches, "load", read_during_a_revert)
    (tmp_path / "a.csv").write_bytes(members_csv(1, 1, first=100))
    run_to_end(dataflow)
    skip_backoff()
    work()

    assert points(dataflow) == [100]
