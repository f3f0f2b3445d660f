"""The unmodified aepp, from a schema to the metrics, against a live server and its worker."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.api.uploading import EXPORT, counts
from tests.factories import MEMBER_MAPPING, MEMBER_SCHEMA, members_csv
from tests.servers import wait_for

S3 = {"id": "ecadc60c-7455-4d87-84dc-2a0e293d997b", "version": "1.0"}
METRIC = "timeseries.ingestion.dataset."


@pytest.fixture
def members(aep):
    """The ids of a schema and of its dataset."""
    parts = [{"$ref": "https://ns.adobe.com/xdm/data/record"}, MEMBER_SCHEMA]
    schema = aep.service("schema.Schema").createSchema({"title": "Members", "allOf": parts})
    made = aep.service("catalog.Catalog").createDataSet(name="Members", schemaId=schema["$id"])
    return schema["$id"], made[0].rpartition("/")[2]


def completed(aep, batch):
    ingestion, catalog = aep.service("ingestion.DataIngestion"), aep.service("catalog.Catalog")
    assert ingestion.uploadSmallFileFinish(batch)["status"] == "staging"

    def ended():
        found = catalog.getBatch(batch)[batch]
        return found["status"] != "staging" and found

    return wait_for(ended, pause=0.2)


@pytest.mark.filterwarnings("ignore:path is deprecated")
def test_whole_journey(aep, members, s3):
    (schema, dataset), access = members, aep.service("dataaccess.DataAccess")
    ingestion = aep.service("ingestion.DataIngestion")
    batch = ingestion.createBatch(dataset)["id"]
    founders = [{"id": f"f{n}", "emailHash": "ab", "points": n} for n in range(3)]
    assert ingestion.uploadSmallFile(batch, dataset, "first/founders", founders[:2]) == {}
    assert ingestion.uploadSmallFile(batch, dataset, "last", founders[2]) == {}
    assert counts(completed(aep, batch)) == ("success", 3, 3, 0)
    [file] = access.getBatchFiles(batch)
    [entry] = access.getFiles(file["dataSetFileId"])["data"]
    stored = pl.read_parquet(access.getFiles(file["dataSetFileId"], path=entry["name"]))
    assert stored.to_dicts() == [each | {"_id": None, "tier": None} for each in founders]

    flows, bucket = aep.service("flowservice.FlowService"), s3.new_bucket()
    s3.put(bucket, "loyalty/members.csv", members_csv(996, 4))
    keys = {"s3AccessKey": "AKIATEST", "s3SecretKey": "secret", "serviceUrl": s3.url}
    auth = {"specName": "Access Key", "params": keys}
    account = flows.createConnection(name="Loyalty", auth=auth, connectionSpec=S3)["id"]
    source = flows.createSourceConnection(
        {"name": "Members", "baseConnectionId": account, "connectionSpec": S3}
        | {"data": {"format": "delimited"}}
        | {"params": {"path": f"/{bucket}/loyalty/", "type": "folder"}}
    )
    target = flows.createTargetConnectionDataLake("Lake", dataset, schema)
    mapping = aep.service("dataprep.DataPrep").createMappingSet(schema, MEMBER_MAPPING)["id"]
    spec = flows.getFlowSpecIdFromNames("CloudStorageToAEP", "amazon-s3", "datalake")
    definition = {
        "name": "Loyalty",
        "flowSpec": {"id": spec, "version": "1.0"},
        "sourceConnectionIds": [source["id"]],
        "targetConnectionIds": [target["id"]],
        "transformations": [
            {"name": "Mapping", "params": {"mappingId": mapping, "mappingVersion": 0}}
        ],
        "scheduleParams": {"frequency": "once"},
        "options": {"partialIngestionPercent": 5, "errorDiagnosticsEnabled": True},
    }
    flow = flows.createFlow(spec, obj=definition)["id"]

    def ended():
        runs = flows.getRuns(prop=f"flowId=={flow}")
        return [r for r in runs if r["metrics"]["statusSummary"]["status"] in ("success", "failed")]

    [run] = wait_for(ended, pause=0.2)
    summary = run["metrics"]["recordSummary"]
    assert [summary[f"{n}RecordCount"] for n in ("input", "output", "failed")] == [1000, 996, 4]

    promotion = run["activities"][1]
    [loaded] = promotion["targetInfo"][0]["reference"]["ids"]
    listing = access.getResource(
        promotion["statusSummary"]["extensions"]["manifest"]["failedRecords"]
    )
    assert listing == access.getBatchMeta(loaded, path="row_errors")
    text = access.getResource(listing["data"][0]["_links"]["self"]["href"], format="txt")
    failed = [json.loads(line) for line in text.splitlines()]
    assert [row["id"] for row in failed] == ["m997", "m998", "m999", "m1000"]
    assert {row["_errors"][0]["code"] for row in failed} == {"1901"}
    assert "shop.example" not in text
    assert [row["id"] for row in access.getPreview(dataset)] == [f"m{n}" for n in range(1, 101)]

    observability, now = aep.service("observability.Observability"), datetime.now(UTC)
    names = [METRIC + f"{name}.count" for name in ("recordsuccess", "recordfailed", "batchsuccess")]
    only = [{"name": "dataSetId", "value": dataset, "groupBy": True}]
    report = observability.createMetricsReport(
        {"start": (now - timedelta(1)).isoformat(), "end": now.isoformat(), "granularity": "day"}
        | {"metrics": [{"name": name, "filters": only, "aggregator": "sum"} for name in names]}
    )
    totals = [sum(each["datapoints"][0]["dps"].values()) for each in report["metricResponses"]]
    assert totals == [999, 4, 2]
    table = access.getResource(
        f"{observability.endpoint}/metrics", {"metric": names, "id": dataset}
    )
    items = table["timeseries"]["items"]
    assert [sum(item["metrics"][name] for item in items) for name in names] == totals


@pytest.mark.filterwarnings("ignore:uploadLargeFile")
def test_csv_whole_and_in_parts_then_a_revert_and_a_failed_batch(aep, members):
    (schema, dataset), access = members, aep.service("dataaccess.DataAccess")
    ingestion, content = aep.service("ingestion.DataIngestion"), members_csv(19, 1)
    mapping = aep.service("dataprep.DataPrep").createMappingSet(schema, MEMBER_MAPPING)["id"]
    tags = {"aep_sip_mapper": [f"mapping-set-id:{mapping}", "mapping-set-version:0"]}
    batch = ingestion.createBatch(dataset, "csv", partialIngestionPercentage=5, tags=tags)["id"]
    ingestion.uploadSmallFile(batch, dataset, "a.csv", members_csv(2, first=100).decode())
    large, size = (batch, dataset, "b.csv"), len(content)

    assert ingestion.uploadLargeFileStartEnd(*large) == {"name": "b.csv", "sizeInBytes": 0}
    for start, end in ((100, size), (0, 100)):
        ingestion.uploadLargeFilePart(*large, content[start:end], f"bytes {start}-{end - 1}/{size}")
    assert ingestion.uploadLargeFileStartEnd(*large, "COMPLETE")["sizeInBytes"] == size
    shown = ingestion.getPreviewBatchDataset(batch, dataset)["preview"]
    assert [row["c0"] for row in shown["rows"]] == ["m100", "m101"]
    assert counts(completed(aep, batch)) == ("success", 22, 21, 1)
    assert ingestion.deleteBatch(batch)["status"] == "inactive"
    assert access.getPreview(dataset) == []

    batch = ingestion.createBatch(dataset, "csv", tags=tags)["id"]
    ingestion.uploadSmallFile(batch, dataset, "a.csv", content.decode())
    assert counts(completed(aep, batch)) == ("failed", 20, 0, 20)
    assert [each["name"] for each in access.getBatchFailed(batch)] == ["a.csv"]
    assert aep.request("GET", f"{EXPORT}/batches/{batch}/failed?path=a.csv").content == content
