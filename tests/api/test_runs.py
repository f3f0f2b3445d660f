import json

import pytest

from apps.orgs.actors import inside
from tests.factories import run_to_end
from tests.world import api_headers, populate

BASE = "/data/foundation/flowservice"


@pytest.fixture
def world(prod, s3):
    with inside(prod):
        return populate(prod, s3)


@pytest.fixture
def get(client, prod):
    headers = api_headers(prod) | {"Accept": "application/vnd.adobe.xed+json"}
    return lambda url, **query: client.get(url, query_params=query, headers=headers)


def ids(reply):
    return [item["id"] for item in reply.json()["items"]]


def lines(reply):
    return [json.loads(line) for line in reply.getvalue().splitlines()]


def test_flows_are_listed_with_their_last_run_and_without_drafts(get, world):
    [flow] = get(f"{BASE}/flows/").json()["items"]

    assert (flow["id"], flow["state"]) == (world.dataflow.public_id, "enabled")
    assert flow["options"] == {
        "partialIngestionPercent": 10,
        "errorDiagnosticsEnabled": True,
        "writeMode": "incremental",
        "allowWarnings": True,
        "addNewColumns": False,
    }
    assert flow["lastRunDetails"]["state"] == "failed"
    assert get(f"{BASE}/flows/{flow['id']}").json() == {"items": [flow]}
    assert ids(get(BASE + flow["runs"])) == [world.failed_run.public_id, world.run.public_id]


def test_run_gives_its_counts_and_links_to_its_failed_records(get, world):
    [run] = get(f"{BASE}/runs/{world.run.public_id}").json()["items"]

    copy, promotion = run["activities"]
    assert run["metrics"]["statusSummary"]["status"] == "success"
    assert list(run["metrics"]["recordSummary"].values()) == [1000, 996, 4, 1, 0]
    assert copy["recordSummary"] == {"inputRecordCount": 1000, "outputRecordCount": 1000}
    extensions = promotion["statusSummary"]["extensions"]
    assert [(error["code"], error.get("recordCount")) for error in extensions["errors"]] == [
        ("INGEST-1212-400", None),
        ("INGEST-1901-400", 4),
    ]
    [file] = get(extensions["manifest"]["failedRecords"]).json()["data"]
    download = get(file["_links"]["self"]["href"]).getvalue()
    assert len(download) == int(file["length"])
    assert [json.loads(line)["_line"] for line in download.splitlines()] == [998, 999, 1000, 1001]
    assert b"shop.example" not in download
    assert [each["code"] for each in extensions["warnings"]] == ["MAPPER-3700-199"]
    [file] = get(extensions["manifest"]["warningRecords"]).json()["data"]
    assert [row["id"] for row in lines(get(file["_links"]["self"]["href"]))] == ["m1"]
    [file] = get(promotion["fileSummary"]["extensions"]["manifest"]["fileInfo"]).json()["data"]
    assert lines(get(file["_links"]["self"]["href"]))[0]["path"].endswith("/loyalty/members.csv")


def test_failed_run_names_its_step_and_samples_100_rows(get, world):
    [run] = get(f"{BASE}/runs/{world.failed_run.public_id}").json()["items"]

    assert run["metrics"]["statusSummary"]["errors"][0]["code"] == "CONNECTOR-2001-500"
    assert [step["statusSummary"]["status"] for step in run["activities"]] == ["success", "failed"]
    samples = run["activities"][1]["statusSummary"]["extensions"]["manifest"]["sampleErrors"]
    assert len(lines(get(samples))) == 100
    assert get(samples + "&reveal=true").status_code == 403


def test_property_filters_are_anded(get, world):
    def found(*conditions):
        return ids(get(f"{BASE}/runs", property=conditions))

    [run] = get(f"{BASE}/runs/{world.run.public_id}").json()["items"]
    flow, status = f'flowId=="{world.dataflow.public_id}"', "metrics.statusSummary.status"
    assert found(f"{flow},{status}==success") == [run["id"]]
    assert found(flow, f"{status}!=success") == [world.failed_run.public_id]
    assert found(f"createdAt=={run['createdAt']}") == [run["id"]]
    assert found(f"createdAt>{run['createdAt']}") == [world.failed_run.public_id]
    assert found("flowId==other") == []


def test_paging_keeps_the_filter_and_skips_nothing_while_runs_arrive(get, world, prod):
    with inside(prod):
        failed = [world.failed_run, *(run_to_end(world.dataflow) for _ in range(2))]
    reply = get(f"{BASE}/runs", limit=1, count=True, status="failed")
    seen = ids(reply)
    assert reply.json()["count"] == 3
    with inside(prod):
        run_to_end(world.dataflow)

    while link := reply.json()["_links"].get("next"):
        assert link["href"].count("=") == 1
        reply = get(BASE + link["href"])
        seen += ids(reply)

    assert seen == [run.public_id for run in reversed(failed)]


def test_bad_parameter_is_a_400_that_names_it(get, prod):
    for name, value in [
        ("property", "colour==red"),
        ("property", "createdAt>soon"),
        ("property", "createdAt>" + "9" * 30),
        ("property", "=="),
        ("orderby", "colour"),
        ("limit", "0"),
        ("status", "odd"),
        ("continuationToken", "é"),
    ]:
        reply = get(f"{BASE}/runs", **{name: value})
        assert (reply.status_code, reply.json()["detail"].split(":")[0]) == (400, name)


@pytest.mark.parametrize(("kind", "queries"), [("flows", 5), ("runs", 6)])
def test_lists_take_a_fixed_number_of_queries(get, world, django_assert_num_queries, kind, queries):
    with django_assert_num_queries(queries):
        assert get(f"{BASE}/{kind}").status_code == 200
