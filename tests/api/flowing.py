"""Drives the Flow Service and Data Prep in this process, as an engineer's client."""

import json

from django.test import Client

from apps.api.flow_specs import FILES, LAKE, SOURCES
from tests.factories import MEMBER_MAPPING, make_dataset, work
from tests.world import api_headers

FLOW, PREP = "/data/foundation/flowservice", "/data/foundation/conversion"
MANUAL = {"frequency": "manual"}


def put(path, value, op="replace"):
    return {"op": op, "path": path, "value": value}


def field(name):
    return {"nodeType": "fieldLookup", "fieldName": name}


def apply(name, *params):
    nodes = [p if isinstance(p, dict) else {"nodeType": "literal", "value": p} for p in params]
    return {"nodeType": "fnApply", "fnName": name, "params": nodes}


def counts(run):
    summary = run["metrics"]["recordSummary"]
    names = ("input", "output", "failed", "skipped")
    return run["metrics"]["statusSummary"]["status"], *(summary[f"{n}RecordCount"] for n in names)


def cause(run):
    return run["metrics"]["statusSummary"]["errors"][0]["message"]


class Script:
    def __init__(self, sandbox, s3):
        sandbox.organisation.allowed_networks = "127.0.0.0/8"
        sandbox.organisation.save()
        self.sandbox, self.s3, self.headers = sandbox, s3, api_headers(sandbox)
        self.bucket, self._account = s3.new_bucket(), None

    def call(self, method, path, body=b"", *, expect=None, headers=None, **query):
        reply = Client().generic(
            method,
            path if path.startswith("/data") else FLOW + path,
            body if isinstance(body, bytes) else json.dumps(body),
            "application/json",
            query_params=query,
            headers=self.headers | (headers or {}),
        )
        content = reply.getvalue()
        assert reply.status_code == expect if expect else reply.status_code < 300, content
        return json.loads(content) if content else None

    def refused(self, method, path, body=b"", status=400, **query):
        headers = {"If-Match": "*"}
        return self.call(method, path, body, expect=status, headers=headers, **query)["detail"]

    def read(self, kind, id):
        [item] = self.call("GET", f"/{kind}/{id}")["items"]
        return item

    def make(self, kind, **body):
        return self.call("POST", f"/{kind}", {"name": "Mine", **body}, expect=201)["id"]

    def patch(self, kind, id, *steps):
        etag = self.read(kind, id)["etag"]
        stamp = self.call("PATCH", f"/{kind}/{id}", list(steps), headers={"If-Match": etag})
        item = self.read(kind, id)
        assert stamp["etag"] == item["etag"]
        return item

    def connection(self, kind, way, **params):
        auth = {"specName": way, "params": params}
        return self.make("connections", connectionSpec={"id": SOURCES[kind].id}, auth=auth)

    @property
    def account(self):
        keys = {"s3AccessKey": "AKIATEST", "s3SecretKey": "hush-hush", "serviceUrl": self.s3.url}
        self._account = self._account or self.connection(
            "s3", "Access Key", bucketName=self.bucket, **keys
        )
        return self._account

    def upload(self, key, content):
        self.s3.put(self.bucket, key, content)

    def source(self, path="in/", data=None, **params):
        params = {"path": f"/{self.bucket}/{path}", **params}
        return self.make(
            "sourceConnections", baseConnectionId=self.account, data=data, params=params
        )

    def target(self, dataset):
        params = {"dataSetId": dataset.public_id}
        return self.make("targetConnections", connectionSpec={"id": LAKE}, params=params)

    def mapping(self, dataset, rules=MEMBER_MAPPING):
        body = {"xdmSchema": dataset.schema.reference, "mappings": rules}
        return self.call("POST", f"{PREP}/mappingSets", body)["id"]

    def flow_body(self, source, dataset, mapping=None, spec=FILES, **rest):
        return {
            "name": "Mine",
            "flowSpec": {"id": spec},
            "sourceConnectionIds": [source],
            "targetConnectionIds": [self.target(dataset)],
            "transformations": [{"params": {"mappingId": mapping}}] if mapping else [],
            **rest,
        }

    def flow(self, *args, **options):
        return self.make("flows", **self.flow_body(*args, **options))

    def members(self, **options):
        dataset = make_dataset(self.sandbox)
        return self.flow(self.source(), dataset, self.mapping(dataset), **options), dataset

    def last_run(self, flow):
        work()
        return self.read("runs", self.read("flows", flow)["lastRunDetails"]["id"])

    def run(self, flow, **params):
        self.call("POST", "/runs", {"flowId": flow, "params": params}, expect=201)
        return self.last_run(flow)

    def act(self, run, op, **body):
        following = self.call("POST", f"/runs/{run['id']}/action", body, op=op)["id"]
        work()
        return self.read("runs", following)
