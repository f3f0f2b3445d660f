from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from apps.dataflows.models import Dataflow, Run, Schedule
from apps.dataflows.runs import start_run
from apps.datasets.models import Batch
from apps.monitoring.models import HourlyCount, Pulse
from apps.monitoring.periods import HOUR, floor
from tests import factories

DAY = timedelta(days=1)


def test_a_dataflow_is_failing_until_a_run_succeeds(admin, load, tmp_path):
    run = load(7, 3)

    assert "1 dataflow is failing" in admin.open("home").text
    assert run.cause[:20] in admin.text
    assert "Rows ingested 0 of 10 received" in admin.text
    assert "Failed dataflows 1 in 1 run " in admin.text

    (tmp_path / "members.csv").write_bytes(factories.members_csv(10))
    factories.run_to_end(run.dataflow)
    assert "Nothing is failing or overdue Rows last arrived just now" in admin.open("home").text


def test_a_disabled_dataflow_is_no_worry(admin, load):
    load(7, 3)
    Dataflow.objects.update(state="disabled")

    assert "Failing 0" in admin.open("home").text


def test_open_rows_are_totalled_and_their_expiry_announced(admin, load):
    load(97, 3, error_threshold=10)
    load(98, 2, error_threshold=10)

    assert "5 failed rows are still open" in admin.open("home").text
    assert "expire" not in admin.text
    Batch.objects.filter(failed=2).update(completed_at=F("completed_at") - 24 * DAY)
    assert "2 rows The oldest expire on" in admin.open("home").text


@pytest.mark.parametrize(
    ("days_ago", "allowed"),
    [([1, 2, 3, 4], 2 * DAY), ([1, 2, 5, 6, 7], 6 * DAY), ([7, 14, 21, 28, 99], 14 * DAY)],
    ids=["daily", "weekdays", "weekly, long after a pause"],
)
def test_silence_is_judged_by_a_dataflows_own_rhythm(admin, sandbox, tmp_path, days_ago, allowed):
    (tmp_path / "a.csv").write_bytes(factories.members_csv(1))
    flow, now = factories.make_dataflow(sandbox, tmp_path), floor(timezone.now(), HOUR)
    for days in days_ago:
        HourlyCount.objects.create(
            sandbox=sandbox, dataset=flow.dataset, dataflow=flow, hour=now - days * DAY, received=1
        )
    factories.run_to_end(flow)

    assert "Late or silent 0" in admin.open("home").text
    assert abs(Pulse.objects.get().silent_after - now - allowed) <= 3 * HOUR
    Pulse.objects.update(silent_after=now - HOUR)
    # A run that finds nothing does not end the silence.
    factories.run_to_end(flow)
    assert f"{flow} Silent" in admin.open("home").text


def test_a_late_dataflow_is_listed_once(admin, sandbox, load):
    dataflow, long_ago = load(1).dataflow, timezone.now() - 2 * HOUR
    assert Pulse.objects.get().silent_after is None
    Pulse.objects.update(silent_after=long_ago)
    Schedule.objects.create(sandbox=sandbox, dataflow=dataflow, start=long_ago, next_at=long_ago)

    assert "A run was due 2 hours ago" in admin.open("home").text
    assert "Late or silent 1" in admin.text

    Run.objects.filter(pk=start_run(dataflow, actor=admin.actor).pk).update(created_at=long_ago)
    assert "A run has waited 2 hours to start" in admin.open("home").text
    assert "Late or silent 1" in admin.text
