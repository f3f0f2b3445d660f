import html
import json
import re
import shlex
from urllib.parse import urlsplit

import pytest

from apps.dataflows.models import Dataflow, Run
from apps.sources.models import Account
from tests.factories import MEMBER_SCHEMA, stored, work
from tests.streams.sending import land_all, request

SAMPLE = {"id": "it's <1>", "points": 5, "place": {"city": "Tromsø"}}


def shown(visitor, name):
    return html.unescape(re.search(f'id="{name}">([^<]*)', visitor.markup)[1])


def curl(visitor, token="", body=None):
    """Sends what the page's command would."""
    _, url, *words = shlex.split(shown(visitor, "command").replace("$TOKEN", token))
    pairs = (word.split(": ") for word in words[1:-2:2])
    headers = {name.replace("-", "_"): value for name, value in pairs}
    return request(urlsplit(url).path, body or words[-1].encode(), **headers)


def add_inlet(visitor, **values):
    visitor.open("new-account", source="http").submit(name="Shop", **values)
    return Account.objects.get(kind="http")


def onward(visitor, **changes):
    visitor.submit(**changes)
    work()
    return visitor.reload()


def test_a_pasted_sample_leads_to_a_command_that_works(admin):
    assert "Add an inlet" in admin.open("sources").text
    inlet = add_inlet(admin)
    secret = shown(admin, "shared-secret")
    assert secret not in admin.open("account", inlet).markup

    admin.press("browse", inlet, sample=json.dumps(SAMPLE, indent=2))
    assert "Tromsø" in admin.text and "Schedule" not in admin.text
    assert "threshold" not in admin.submit().text
    onward(onward(admin))
    assert admin.path.endswith("/review/") and curl(admin, secret).status == 409
    on_review = shown(admin, "command")
    admin.press("draft-dry-run", Dataflow.objects.get())
    work()
    assert "1 of the sample's 1 message would be ingested" in admin.reload().text
    assert "outdated" not in admin.text

    assert "It takes messages now" in admin.submit().text
    assert shown(admin, "command") == on_review
    assert [curl(admin, token).status for token in ("wrong", secret)] == [403, 200]
    land_all()
    assert stored(Dataflow.objects.get().dataset) == [SAMPLE]


def test_a_received_message_becomes_the_sample(admin):
    admin.press("browse", add_inlet(admin, access="open"), listen="")

    def poll():
        return admin.client.post(admin.path, {"take": ""}, headers={"HX-Request": "true"})

    assert "HX-Redirect" not in poll()
    assert "Paste a sample, or send one" in admin.press("draft-data", Dataflow.objects.get()).text
    assert curl(admin, body=SAMPLE).status == 409
    assert poll()["HX-Redirect"] == admin.path
    assert "Tromsø" in admin.reload().text and "Waiting for a message" not in admin.text


@pytest.mark.parametrize("text", ["{'id': 1}", "[1, 2]", '{"id": '])
def test_a_bad_sample_is_kept_for_correcting(admin, text):
    admin.press("browse", add_inlet(admin), sample=text)

    assert "alert-danger" in admin.markup and admin.value("sample") == [text]
    assert not Dataflow.objects.exists()


def test_an_xdm_stream_stores_messages_as_they_are_sent(admin):
    inlet, record = add_inlet(admin, access="open", data_type="xdm"), {"id": "m1", "emailHash": "a"}
    odd = record | {"colour": "red"}
    admin.press("browse", inlet, sample=json.dumps([record, odd])).submit()

    onward(admin, target="paste", definition=json.dumps(MEMBER_SCHEMA))
    assert "nothing to map" in admin.text and "The schema has no field colour" in admin.text
    onward(admin).submit()

    for entity in (None, record | {"points": 3}, odd):
        assert curl(admin, body=entity and {"body": {"xdmEntity": entity}}).status == 200
    land_all()
    assert [row["points"] for row in stored(Dataflow.objects.get().dataset)] == [None, 3]
    assert Run.objects.get().failed == 1


def test_the_secret_can_be_replaced_and_removed(admin):
    inlet = add_inlet(admin)
    first, path = shown(admin, "shared-secret"), urlsplit(shown(admin, "address")).path

    def statuses(*tokens):
        return [request(path, {}, authorization=f"Bearer {token}").status for token in tokens]

    admin.open("account", inlet).submit(name="Till")
    assert statuses(first) == [409]  # Let in, to an inlet with no dataflow.
    second = shown(admin.press("account-secret", inlet), "shared-secret")
    assert statuses(first, second) == [403, 409]
    assert "It has no shared secret" in admin.press("account-secret", inlet, remove="").text
    assert statuses(second) == [403]
