import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.dataflows.lifecycle import disable_dataflow
from apps.dataflows.models import Dataflow
from apps.dataflows.services import set_mapping
from apps.portal.base import path_to
from apps.streams.hours import close_past_hours
from apps.streams.models import Stream
from tests.factories import MEMBER_MAPPING, make_dataset, work
from tests.streams.conftest import inlet, later  # noqa: F401 (fixtures)
from tests.streams.sending import Inlet, member, with_fields

pytestmark = pytest.mark.usefixtures("later")


def calculated(source, destination):
    return {"sourceType": "EXPRESSION", "source": source, "destination": destination}


@pytest.fixture
def shop(inlet):  # noqa: F811
    inlet.land(member(1))
    return inlet


def test_an_open_hour_reads_clearly_and_can_be_replayed(admin, sandbox, later):  # noqa: F811
    dataset = make_dataset(sandbox, with_fields(share={"type": "number"}))
    rules = [*MEMBER_MAPPING, calculated("100 / zero", "share")]
    shop = Inlet(sandbox, dataset=dataset, mapping=rules)
    shop.land(*(member(n, zero=0, tier="gold" if n < 46 else "tin") for n in range(63)))
    run = shop.stream.run

    text = admin.open("run", run).text
    assert "63 received = 46 ingested + 17 failed. The 63 with warnings are among these" in text
    assert "Processing" in text and "Failed (17) Warnings (63)" in text and "m46" in text
    assert "Cancel" not in text and "Promotion" not in text
    assert "Rows with warnings" in admin.open("run-warnings", run).text

    mended = [rule for rule in rules if rule["destination"] != "tier"]
    set_mapping(shop.flow, mended, actor=admin.actor)
    admin.press("run-replay", run)
    work()
    assert len(set(shop.ids)) == len(shop.ids) == 63
    assert "None is still open" in admin.open("run", run).text

    later(1)
    close_past_hours()
    assert "Completed" in admin.reload().text and "hx-trigger" not in admin.markup.split("<main")[1]
    assert "Completed" in admin.open("dataflow", shop.flow).text


def test_an_hour_is_drawn_again_only_when_it_changes(admin, shop):
    poll = re.search(r'hx-get="([^"]*\?seen=\w+)', admin.open("run", shop.stream.run).markup)[1]

    assert admin.client.get(poll).status_code == 204
    shop.land(member(2))
    assert "Received 2 Ingested 2" in admin.get(poll).text


def test_a_stream_offers_nothing_that_does_not_apply(admin, viewer, shop):
    for page in (("dataflow", shop.flow), ("dataflow-setup", shop.flow), ("dataflows",)):
        text = admin.open(*page).text
        absent = ("Run now", "Edit schedule", "Resync", "Dry run", "Files", "Partial ingestion")
        assert not [words for words in absent if words in text]
    assert shop.id in admin.open("dataflow", shop.flow).text
    assert shop.id not in viewer.open("dataflow", shop.flow).text and "Lag" in viewer.text


def test_a_stream_is_edited_through_the_same_steps(admin, shop):
    admin.press("dataflow-format", shop.flow, sample='{"id": "x", "nickname": "kelp"}')
    assert "is saved" in admin.submit(time_zone="Europe/Oslo").text
    assert "are saved" in admin.open("dataflow-details", shop.flow).submit(name="Till").text
    assert "nickname" in admin.open("dataflow-mapping", shop.flow).text
    assert 'id="mapped"' in admin.client.get(admin.path, headers={"HX-Request": "true"}).text
    assert "is saved" in admin.submit().text

    shop.land(member(2))
    dataflow = Dataflow.objects.get()
    assert (dataflow.name, dataflow.selection.format.time_zone) == ("Till", "Europe/Oslo")
    assert dataflow.allows_warnings and shop.ids == ["m1", "m2"]


def test_the_pages_say_why_messages_wait(admin, shop):
    shop.send(member(2))
    Stream.objects.update(problem="The lake is full.", stalled_at=timezone.now())

    for page in (("dataflow", shop.flow), ("run", shop.stream.run), ("monitoring-streams",)):
        assert "The lake is full." in admin.open(*page).text
    disable_dataflow(shop.flow, actor=admin.actor)
    assert "1 acknowledged message will land once the d" in admin.open("dataflow", shop.flow).text


def test_waiting_messages_are_dropped_only_if_that_is_ticked(admin, shop):
    address = f"{path_to(admin.sandbox, 'dataflows-delete')}?chosen={shop.flow.public_id}"
    assert "not yet landed" not in admin.get(address).text
    shop.send(member(2))

    assert "Drop 1 message not yet landed" in admin.client.post(address, follow=True).text
    assert shop.stream.spooled_messages == 1
    admin.client.post(address, {"drops_messages": "on"})
    assert not Dataflow.objects.exists()


def test_more_streams_cost_monitoring_no_more_queries(admin, sandbox, shop):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            admin.open("monitoring-streams")
        return len(captured)

    queries()
    few = queries()
    Inlet(sandbox).land(member(1))
    Inlet(sandbox).send_all(map(member, range(7)))

    assert queries() == few
    assert re.search(r"Shop 0/s [\d.]+ s 7 No message has landed", admin.text)
