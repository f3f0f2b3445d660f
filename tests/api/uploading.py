"""Uploads through the API, in this process."""

import json

from django.test import Client

from apps.orgs.actors import inside
from tests.api.calling import headers_of
from tests.factories import make_dataset, stored, work

IMPORT, EXPORT = "/data/foundation/import", "/data/foundation/export"
TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "required": ["id"],
    "properties": {
        "id": TEXT,
        "points": {"type": "integer"},
        "joined": TEXT | {"format": "date"},
        "person": {"type": "object", "properties": {"name": TEXT}},
    },
}


class Sender:
    """A client of one sandbox, with a dataset of its own."""

    def __init__(self, sandbox, preset="admin"):
        self.sandbox, self.headers = sandbox, headers_of(sandbox, preset)
        with inside(sandbox):
            self.dataset = make_dataset(sandbox, SCHEMA)

    def call(self, method, path, /, body=b"", headers=None, **query):
        content = body if isinstance(body, bytes) else json.dumps(body)
        options = {"query_params": query} if query else {}
        headers = self.headers | (headers or {})
        return Client().generic(method, path, content, headers=headers, **options)

    def ask(self, format="csv", settings=None, **body):
        body = {"datasetId": self.dataset.public_id, **body}
        body["inputFormat"] = {"format": format, **(settings or {})}
        return self.call("POST", f"{IMPORT}/batches", body)

    def create(self, *args, **body):
        reply = self.ask(*args, **body)
        assert reply.status_code == 201, reply.content
        return reply.json()["id"]

    def file(self, batch, name="a.csv"):
        return f"{IMPORT}/batches/{batch}/datasets/{self.dataset.public_id}/files/{name}"

    def act(self, batch, action):
        return self.call("POST", f"{IMPORT}/batches/{batch}", action=action)

    def read(self, batch):
        return self.call("GET", f"/data/foundation/catalog/batches/{batch}").json()[batch]

    def finish(self, batch, action="COMPLETE"):
        reply = self.act(batch, action)
        assert reply.status_code == 200, reply.content
        work()
        return self.read(reply.json()["id"])

    def load(self, *contents, **options):
        batch = self.create(**options)
        for number, content in enumerate(contents):
            assert self.call("PUT", self.file(batch, f"in/{number}"), content).status_code == 200
        return self.finish(batch)

    def failed(self, batch):
        path = "row_errors/conversion_errors_0.json"
        reply = self.call("GET", f"{EXPORT}/batches/{batch['id']}/meta", path=path)
        return [json.loads(line) for line in reply.getvalue().splitlines()]

    def stored(self, *names):
        with inside(self.sandbox):
            rows = stored(self.dataset)
        return [tuple(row[name] for name in names) if names[1:] else row[names[0]] for row in rows]


def counts(batch):
    names = ("input", "output", "failed")
    return batch["status"], *(batch["metrics"][f"{name}RecordCount"] for name in names)


def lines(*records):
    return "\n".join(map(json.dumps, records)).encode()
