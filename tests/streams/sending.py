"""Sends to the door as the web server does, and lands as a worker does."""

import io
import json
from types import SimpleNamespace

from django.utils import timezone

from apps.api.collection import front
from apps.dataflows.services import publish, update_dataflow
from apps.datasets.revert import revert_batch
from apps.streams.drafts import draft_from_inlet
from apps.streams.inlets import create_inlet, inlet_id
from apps.streams.lander import due_streams, land
from apps.streams.models import Stream
from tests.factories import MEMBER_MAPPING, MEMBER_SCHEMA, make_dataset, operator, stored, work

TEXT = {"type": "string"}


def with_fields(required=(), **fields):
    properties = MEMBER_SCHEMA["properties"] | fields
    return {"type": "object", "required": ["id", "emailHash", *required], "properties": properties}


def revert(batch):
    revert_batch(batch, reload_source=False, actor=operator())


def member(number, **fields):
    return {"id": f"m{number}", "email": f"m{number}@shop.example", "points": number} | fields


def request(path, body, method="POST", query="", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    environ = {"PATH_INFO": path, "REQUEST_METHOD": method, "QUERY_STRING": query}
    environ |= {"CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)}
    environ |= {f"HTTP_{name.upper()}": value for name, value in headers.items()}
    reply = SimpleNamespace()

    def start(status, headers):
        reply.status, reply.headers = int(status[:3]), dict(headers)

    text = b"".join(front(None)(environ, start))
    reply.json = json.loads(text) if text else None
    return reply


def land_all():
    """One landing of each stream, with no wait for its pause."""
    Stream.objects.update(due_at=timezone.now())
    for due in due_streams():
        land(due.stream_id, due.sandbox_id)
    work()


def add_flow(account, dataset=None, mapping=MEMBER_MAPPING, automatic=False, **settings):
    dataflow = draft_from_inlet(account, actor=operator())
    update_dataflow(dataflow, actor=operator(), **settings)
    dataset = dataset or make_dataset(account.sandbox)
    publish(dataflow, dataset, mapping, automatic=automatic, actor=operator())
    return dataflow


class Inlet:
    def __init__(self, sandbox, *, is_open=True, data_type="raw", origins=(), **flow):
        self.account = create_inlet(
            sandbox, "Shop", data_type=data_type, is_open=is_open, origins=origins, actor=operator()
        )
        self.id = inlet_id(self.account)
        self.flow = add_flow(self.account, **flow)
        self.dataset = self.flow.dataset

    def send(self, body, **options):
        return request(f"/collection/{self.id}", body, **options)

    def send_all(self, messages, **options):
        return request(f"/collection/batch/{self.id}", {"messages": list(messages)}, **options)

    def land(self, *messages):
        assert self.send_all(messages).status == 207
        land_all()
        assert (self.stream.spooled_messages, self.stream.problem) == (0, "")

    @property
    def stream(self):
        return Stream.objects.get(dataflow=self.flow)

    @property
    def ids(self):
        return [row["id"] for row in stored(self.dataset)]
