"""The unmodified aepp, from an account to a run's failed records."""

import json

import pytest

from tests.api.flowing import apply, counts, field, put
from tests.factories import MEMBER_MAPPING, MEMBER_SCHEMA, members_csv
from tests.servers import wait_for

S3 = {"id": "ecadc60c-7455-4d87-84dc-2a0e293d997b", "version": "1.0"}
CSV_FLOW = "9753525b-82c7-4dce-8a9b-5ccfce2b9876"


@pytest.fixture
def members(aep):
    """The ids of a schema and of its dataset."""
    path = "/data/foundation/schemaregistry/tenant/schemas"
    schema = aep.request("POST", path, json={"title": "Members", **MEMBER_SCHEMA}).json()
    made = aep.service("catalog.Catalog").createDataSet(name="Members", schemaId=schema["$id"])
    return schema["$id"], made[0].rpartition("/")[2]


def ended(service, flow, count=1):
    def runs():
        found = service.getRuns(prop=f"flowId=={flow}")
        is_over = all(counts(run)[0] in ("success", "failed") for run in found)
        return len(found) == count and is_over and found

    return wait_for(runs, pause=0.2)


def test_specs_are_found_by_name(aep):
    service = aep.service("flowservice.FlowService")

    assert {"datalake", "sftp", "mysql"} <= {each["name"] for each in service.getConnectionSpecs()}
    assert service.getConnectionSpecIdFromName("amazon-s3") == S3["id"]
    [keys, _] = service.getConnectionSpec(S3["id"])["items"][0]["authSpec"]
    assert keys["spec"]["required"] == ["s3AccessKey", "s3SecretKey"]
    assert len(service.getFlowSpecs()) == 4
    assert service.getFlowSpecIdFromNames("CloudStorageToAEP", "amazon-s3", "datalake") == CSV_FLOW
    assert service.getFlowSpec(CSV_FLOW)["attributes"]["frequency"] == "batch"


def test_mapping_sets(aep, members):
    prep = aep.service("dataprep.DataPrep")

    id = prep.createMappingSet(members[0], MEMBER_MAPPING[:2])["id"]
    assert prep.updateMappingSet(id, MEMBER_MAPPING)["version"] == 1
    shown = prep.getMappingSet(id)
    assert prep.getMappingSets() == [shown]
    rules = prep.getMappingSetMappings(id)
    assert prep.getMappingSetMapping(id, rules[1]["id"])["destination"] == "emailHash"
    [row] = prep.previewDataOutput({"id": "m1", "email": "a@b.example", "points": "4"}, shown)
    assert row["data"]["points"] == 4
    assert prep.validateExpression('concat(a, "b")') is True
    assert prep.validateExpression("nothing(a)")["status"] == 400
    assert "sha256" in [each["function"] for each in prep.getMappingSetFunctions()]
    assert {"+", "==", "&&"} <= {each["operatorSymbol"] for each in prep.getMappingSetOperators()}
    assert (prep.deleteMappingSet(id), prep.getMappingSets()) == (204, [])


def test_bucket_to_failed_records(aep, members, s3):
    service, bucket = aep.service("flowservice.FlowService"), s3.new_bucket()
    s3.put(bucket, "loyalty/members.csv", members_csv(996, 4))
    params = {"s3AccessKey": "AKIATEST", "s3SecretKey": "secret", "serviceUrl": s3.url}
    auth = {"specName": "Access Key", "params": params}
    account = service.createConnection(name="Bucket", auth=auth, connectionSpec=S3)["id"]
    service.patchConnection(account, [put("/name", "Loyalty")])
    assert service.connectionTest(account) == {"result": True}
    assert service.getConnections() == [service.getConnection(account)]
    assert service.getConnection(account)["name"] == "Loyalty"
    explore = f"{service.endpoint}/connections/{account}/explore"
    [file] = service.getResource(explore, {"objectType": "folder", "object": f"/{bucket}/loyalty"})

    body = {"name": "Members", "baseConnectionId": account, "connectionSpec": S3}
    body |= {"data": {"format": "delimited"}, "params": {"path": file["path"], "type": "file"}}
    source = service.createSourceConnection(body)
    kept = {"type": "PQL", "format": "pql/json", "value": apply("=", field("tier"), "gold")}
    service.updateSourceConnection(source["id"], source["etag"], [put("/params/filters", kept)])
    assert service.getSourceConnection(source["id"])["params"]["filters"] == kept
    target = service.createTargetConnectionDataLake("Lake", members[1], members[0])
    service.updateTargetConnection(target["id"], target["etag"], [put("/name", "Members")])
    assert service.getTargetConnection(target["id"])["name"] == "Members"
    spare = service.createTargetConnection(
        "Spare", service.getConnectionSpecIdFromName("datalake"), members[1]
    )
    assert [each["id"] for each in service.getTargetConnections(limit=1)] == [
        spare["id"],
        target["id"],
    ]
    mapping = aep.service("dataprep.DataPrep").createMappingSet(members[0], MEMBER_MAPPING)["id"]

    ends = ("Members", source["id"], target["id"])
    flow = service.createFlow(
        CSV_FLOW, *ends, schedule_frequency="once", transformation_mapping_id=mapping
    )["id"]
    assert counts(ended(service, flow)[0]) == ("failed", 1000, 0, 1000, 0)
    partial = [put("/options/partialIngestionPercent", 5, "add")]
    service.updateFlow(flow, service.getFlow(flow)["etag"], partial)
    started = service.createRun(flow)["id"]
    run = ended(service, flow, 2)[0]

    assert (service.getRun(started), counts(run)) == ([run], ("success", 1000, 996, 4, 0))
    manifest = run["activities"][1]["statusSummary"]["extensions"]["manifest"]
    [listed] = service.getResource(manifest["failedRecords"])["data"]
    text = service.getResource(listed["_links"]["self"]["href"], format="txt")
    assert [json.loads(line)["id"] for line in text.splitlines()] == [
        "m997",
        "m998",
        "m999",
        "m1000",
    ]
    service.postFlowAction(flow, "disable")
    assert [each["state"] for each in service.getFlows(onlySources=True)] == ["disabled"]
    assert service.getFlows(onlyDestinations=True) == []

    later = service.createFlow(
        CSV_FLOW, *ends, schedule_start_time="4102444800", transformation_mapping_id=mapping
    )["id"]
    assert service.getFlow(later)["scheduleParams"]["interval"] == 15
    assert service.deleteFlow(later) == 204
    aep.request("DELETE", f"/data/foundation/flowservice/flows/{flow}?dropFailedRows=true")
    assert service.deleteSourceConnection(source["id"]) == 204
    assert service.deleteTargetConnection(target["id"]) == 204
    assert service.deleteConnection(account) == 204
    assert service.getSourceConnections() == []


def test_streamed_messages_reach_the_dataset(aep, members, server):
    service = aep.service("flowservice.FlowService")
    ingestion = aep.service("ingestion.DataIngestion")
    made = service.createFlowStreaming(datasetId=members[1])
    xdm = service.getConnection(made["source_connection_id"]["baseConnectionId"])["auth"]["params"]
    raw = service.createConnectionStreaming("Raw", "app", "raw", True, "App")["id"]
    source = service.createSourceConnectionStreaming(raw, "Raw")["id"]
    mapping = aep.service("dataprep.DataPrep").createMappingSet(members[0], MEMBER_MAPPING)["id"]
    mapped = service.createFlowStreaming(
        "Mapped",
        source_connection_id=source,
        target_connection_id=made["target_connection_id"]["id"],
        transformation=True,
        transformation_mapping_id=mapping,
    )["flow"]["id"]
    inlet = service.getConnection(raw)["auth"]["params"]

    header = {"imsOrgId": server.org_id, "datasetId": members[1]}
    message = {"header": header, "body": {"xdmEntity": {"id": "x1", "emailHash": "h"}}}
    assert ingestion.streamMessage(xdm["inletId"], message)["inletId"] == xdm["inletId"]
    rows = [{"id": f"r{n}", "email": "a@b.example", "points": n} for n in (1, 2, "lots")]
    assert len(ingestion.streamMessages(inlet["inletId"], rows, mapped)["responses"]) == 3
    # aepp leaves the field out when it is false, and only an explicit false opens an inlet.
    assert (xdm["authenticationRequired"], inlet["authenticationRequired"]) == (True, True)
    assert inlet["inletUrl"] == f"{aep.url}/collection/{inlet['inletId']}"

    def landed():
        runs = service.getRuns()
        return sum(counts(run)[1] for run in runs) == 4 and runs

    [run] = [each for each in wait_for(landed, pause=0.2) if each["flowId"] == mapped]
    assert (counts(run)[1:], run["kind"]) == ((3, 2, 1, 0), "stream")
    window = run["activities"][0]["durationSummary"]["extensions"]
    assert window["windowEnd"] - window["windowStart"] == 3_600_000
    assert run["flowSpec"] == service.getFlow(mapped)["flowSpec"]
    assert "scheduleParams" not in service.getFlow(mapped)
    exported = server.run("export", "Members", "--sandbox", aep.sandbox).stdout
    assert sorted(json.loads(line)["id"] for line in exported.splitlines()) == ["r1", "r2", "x1"]
