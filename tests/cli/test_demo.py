"""Making the demo. What it shows is tried in a browser, in tests/stories."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from apps.alerts.models import Subscription
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.schedules import start_due_runs
from apps.jobs.scope import every_sandbox
from apps.orgs.actors import inside
from apps.orgs.models import AuditEntry, Sandbox
from forebay.cli.demo import ensure_demo, scenes
from forebay.cli.demo.feeds import export_due, files_root, folder_of
from tests.factories import make_sandbox, operator, work


@pytest.fixture
def start(db, lake, settings, tmp_path, monkeypatch):
    """Starts with only these scenes."""
    settings.FOREBAY_HOME = tmp_path / "home"
    settings.FOREBAY_HOME.mkdir()

    def start(*played):
        monkeypatch.setattr(scenes, "SCENES", played)
        return ensure_demo(operator(), lambda words: None)

    return start


def interruption(stage):
    yield stage.start + timedelta(hours=30)
    raise KeyboardInterrupt


def test_it_is_mended_after_an_interruption_then_left_alone_and_keeps_loading(start):
    scene = scenes.members_with_failed_rows
    with pytest.raises(KeyboardInterrupt):
        start(scene, interruption)

    demo = start(scene)

    # The first attempt's schedule is long overdue, and its sandbox has yet to be erased.
    start_due_runs(timezone.now())
    with every_sandbox():
        assert not Run.objects.filter(status="queued").exists()

    with inside(demo):
        runs = list(Run.objects.order_by("created_at"))
        assert [bool(run.failed) for run in runs] == [False] * 4 + [True] * 3
        assert timezone.now() - timedelta(days=7) < runs[0].created_at
        assert runs[-1].completed_at < timezone.now()
        assert not Subscription.objects.filter(channel="email").exists()
        entries, files = AuditEntry.objects.count(), set(files_root().rglob("*"))
        assert list(files_root().iterdir()) == [folder_of(demo)]

        assert start(scene, interruption) == demo
        export_due(demo)
        assert (AuditEntry.objects.count(), set(files_root().rglob("*"))) == (entries, files)

        with time_machine.travel(timezone.now() + timedelta(days=1)):
            export_due(demo)
            start_due_runs(timezone.now())
            work()
        latest = Run.objects.latest("created_at")
        assert (latest.status, latest.input_files, latest in runs) == ("success", 1, False)
    assert operator().sandboxes().first().name == Sandbox.DEFAULT_NAME


def test_a_sandbox_that_someone_named_demo_is_left_as_it_is(start):
    own = make_sandbox(operator().sandboxes().get().organisation, "demo")

    assert start(scenes.uploaded_stores) == own
    export_due(own)

    with inside(own):
        assert not Dataflow.objects.exists()
    assert not files_root().exists()
