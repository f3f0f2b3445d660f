import itertools
from datetime import UTC, datetime

import pytest
import time_machine

from apps.alerts.courier import wake_courier_if_due
from apps.dataflows.runs import upload_and_run
from apps.sources.uploads import create_upload_selection
from tests.alerts.receiving import Hook
from tests.factories import dataflow_from, finished, make_member, members_csv, work

names = itertools.count()


@pytest.fixture
def clock():
    """Call it to move time on, and to have a worker do what is then due. It starts on a Monday."""
    with time_machine.travel(datetime(2031, 3, 3, 9, tzinfo=UTC)) as traveller:

        def advance(by):
            traveller.shift(by)
            wake_courier_if_due()
            work()

        yield advance


@pytest.fixture
def creator(sandbox):
    return make_member(sandbox)


@pytest.fixture
def dataflow(sandbox, creator):
    selection = create_upload_selection(sandbox, actor=creator)
    return dataflow_from(selection, actor=creator, error_threshold=10)


@pytest.fixture
def load(dataflow, creator):
    def load(good, bad=0):
        content = [members_csv(good, bad)]
        return finished(upload_and_run(dataflow, f"{next(names)}.csv", content, actor=creator))

    return load


@pytest.fixture
def hook(sandbox):
    """A web server on loopback, which the sandbox's organisation may reach."""
    sandbox.organisation.allowed_networks = "127.0.0.1/32"
    sandbox.organisation.save()
    server = Hook()
    yield server
    server.stop()
