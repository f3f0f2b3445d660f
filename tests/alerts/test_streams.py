from datetime import timedelta

import pytest

from apps.alerts.services import set_subscriptions
from apps.dataflows.services import set_mapping
from apps.datasets.schemas import update_schema
from apps.streams.hours import close_past_hours
from tests.alerts.receiving import minute, subjects, text_of
from tests.factories import MEMBER_MAPPING, operator, work
from tests.streams.sending import TEXT, Inlet, land_all, member, with_fields


@pytest.fixture
def inlet(clock, sandbox, creator):
    inlet = Inlet(sandbox)
    rules = ["start", "success", "stream_completed", "failure", "error_rate", "no_data"]
    set_subscriptions(inlet.flow, rules, actor=creator)
    return inlet


@pytest.fixture
def next_hour(clock):
    def next_hour():
        clock(timedelta(hours=1))
        close_past_hours()
        minute()

    return next_hour


def test_each_hour_is_one_piece_of_news_and_then_silence_is_noticed(inlet, next_hour, smtp):
    for number in range(5):
        inlet.land(member(number))
        next_hour()
    for _ in range(4):
        next_hour()
    inlet.land(member(9))
    minute()

    assert subjects(smtp) == [
        *["Streaming run completed"] * 5,
        *("No data arriving", "Resolved: No data arriving"),
    ]


def test_error_rate_is_reported_before_the_hour_closes_and_only_once(inlet, next_hour, smtp):
    inlet.land(*(member(number, points="lots" if number < 20 else 1) for number in range(200)))

    minute(), minute()
    assert "200 received, 180 ingested, 20 failed" in text_of(smtp.messages[0])
    next_hour()

    assert subjects(smtp) == ["Error rate exceeded", "Streaming run completed"]


def test_stream_that_cannot_land_has_failed_until_it_lands_again(inlet, next_hour, smtp):
    inlet.land(member(1))
    inlet.send(member(2, town="Oslo"))
    update_schema(inlet.dataset.schema, with_fields(["town"], town=TEXT), actor=operator())
    land_all()
    next_hour()
    assert subjects(smtp) == ["Run failed", "Streaming run completed"]

    town = {"source": "town", "destination": "town"}
    set_mapping(inlet.flow, [*MEMBER_MAPPING, town], actor=operator())
    land_all()
    work()

    assert subjects(smtp)[2:] == ["Resolved: Run failed"]
