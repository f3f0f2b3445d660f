from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.utils import timezone
from time_machine import travel

from apps.alerts.services import set_subscriptions
from apps.alerts.watchdog import GRACE, Watchdog
from apps.dataflows.runs import start_run
from apps.jobs.models import Worker
from apps.orgs.actors import inside
from tests.alerts.receiving import subjects, text_of
from tests.factories import make_dataflow, make_member, make_sandbox, operator, work


@pytest.fixture
def time():
    with travel(timezone.now()) as traveller:
        yield traveller


def beat():
    Worker.objects.update_or_create(name="worker", defaults={"seen_at": timezone.now()})


def give_operator_an_address():
    user = operator().user
    user.email = "operator@team.example"
    user.save()


def test_each_person_is_told_once_that_no_worker_is_alive(time, sandbox, creator, smtp):
    give_operator_an_address()
    set_subscriptions(sandbox, ["stalled"], actor=creator)
    with inside(dev := make_sandbox(sandbox.organisation)):
        set_subscriptions(dev, ["stalled"], actor=operator())
    make_member(sandbox)
    dog = Watchdog()

    dog.look()
    assert smtp.messages == []
    for _ in range(3):
        time.shift(GRACE)
        dog.look()
        Watchdog().look()
    assert sorted(each["To"] for each in smtp.messages) == [
        "operator@team.example",
        creator.user.email,
    ]
    assert "No worker is running" in text_of(smtp.messages[0])

    beat()
    dog.look()
    work()
    assert [each["Subject"] for each in smtp.messages[2:]] == [
        "[Forebay prod] Resolved: Runs not starting"
    ] * 2


def test_run_that_no_worker_takes_is_overdue(time, sandbox, creator, smtp, tmp_path):
    start_run(make_dataflow(sandbox, tmp_path, actor=creator), actor=creator)
    dog = Watchdog()

    for minutes, expected in ((14, []), (2, []), (3, ["Runs not starting"])):
        time.shift(timedelta(minutes=minutes))
        beat()
        dog.look()
        assert subjects(smtp) == expected

    assert "waited over 15 minutes" in text_of(smtp.messages[0])


@pytest.mark.django_db(transaction=True)
def test_several_web_processes_send_one_message(time, prod, smtp):
    give_operator_an_address()
    dogs, together = [Watchdog() for _ in range(4)], Barrier(4)
    for dog in dogs:
        dog.look()
    time.shift(GRACE)

    def look(dog):
        together.wait()
        dog.look()
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(look, dogs))

    assert subjects(smtp) == ["Runs not starting"]
