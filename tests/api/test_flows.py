import json
from datetime import date

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.api.pql import expression_of
from apps.dataflows.models import Dataflow, Mapping
from apps.dataflows.services import set_mapping
from apps.sources.models import Selection
from forebay.engine.prep.evaluation import Evaluator
from tests.api.flowing import FLOW, MANUAL, PREP, Script, apply, cause, counts, field, put
from tests.factories import MEMBER_MAPPING, make_dataset, make_member, members_csv, operator, stored

VISITS = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "day": {"type": "string", "format": "date"},
        "city": {"type": "string"},
    },
}


@pytest.fixture
def api(sandbox, s3):
    return Script(sandbox, s3)


def days(dataset):
    return [date.fromisoformat(str(row["day"])) for row in stored(dataset)]


def test_flow_with_no_mapping_maps_by_name_and_finds_its_format(api):
    dataset = make_dataset(api.sandbox, VISITS)
    flow = api.flow(api.source(), dataset)
    assert counts(api.last_run(flow)) == ("success", 0, 0, 0, 0)

    api.upload("in/a.csv", b"ID;Day;extra\na;03/04/2031;x\nb;25/04/2031;y\n")
    run = api.run(flow)

    assert (counts(run), run["drift"]["newColumns"]) == (("success", 2, 2, 0, 0), ["extra"])
    found = api.read("flows", flow)["sourceFormat"]["properties"]
    assert (found["columnDelimiter"], found["dateOrder"]) == (";", "dmy")
    api.upload("in/b.csv", b"ID;Day\nc;05/06/2031\n")
    api.run(flow)
    assert days(dataset) == [date(2031, 4, 3), date(2031, 4, 25), date(2031, 6, 5)]


def test_ambiguous_dates_fail_the_run_until_the_order_is_given(api):
    api.upload("in/a.csv", b"id,day\na,03/04/2031\n")
    source, dataset = api.source(), make_dataset(api.sandbox, VISITS)
    run = api.last_run(api.flow(source, dataset))

    assert (counts(run)[0], stored(dataset)) == ("failed", [])
    assert "data.properties.dateOrder" in cause(run)
    api.patch("sourceConnections", source, put("/data/properties/dateOrder", "mdy"))
    assert api.act(run, "re_trigger")["retryOf"] == run["id"]
    assert days(dataset) == [date(2031, 3, 4)]


@pytest.mark.parametrize(
    ("path", "params", "expected"),
    [
        ("in", {"type": "folder"}, 3),
        ("in/", {"recursive": "True"}, 7),
        ("in/*.csv", {"type": "folder"}, 1),
        ("in/*.csv", {"recursive": True}, 5),
        ("in/b.txt", {"type": "file"}, 2),
    ],
)
def test_path_takes_the_files_that_it_names(api, path, params, expected):
    for key, rows in {"in/a.csv": 1, "in/b.txt": 2, "in/old/c.csv": 4}.items():
        api.upload(key, members_csv(rows))
    source, dataset = api.source(path, **params), make_dataset(api.sandbox)
    shown = api.read("sourceConnections", source)["params"]
    again = api.make("sourceConnections", baseConnectionId=api.account, params=shown)

    assert len({each.path for each in Selection.objects.all()}) == 1
    assert counts(api.last_run(api.flow(again, dataset, api.mapping(dataset))))[2] == expected


@pytest.mark.parametrize(
    ("node", "kept"),
    [
        (apply("=", field("a b"), 'x" or true or "'), [2]),
        (apply("like", field("a b"), "5\\%_.%"), [1]),
        (apply("in", field("n"), list(range(2, 200))), [1, 2]),
        (apply("not", apply("or", apply("<", field("n"), 1.5), apply(">=", field("n"), 3))), [1]),
        (apply("and", apply("in", field("n"), -1, 3), apply("!=", field("a b"), None)), [2]),
    ],
)
def test_pql_keeps_its_meaning(node, kept):
    rows = [{"a b": "55a.", "n": 1}, {"a b": "5%a.\n", "n": 2}, {"a b": 'x" or true or "', "n": 3}]

    results = Evaluator(expression_of(node)).evaluate(rows)

    assert [n for n, each in enumerate(results) if each.json == "true"] == kept


def test_flows_that_share_parts_do_not_change_each_other(api):
    api.upload("in/a.csv", members_csv(2).replace(b"points", b"score"))
    source, datasets = api.source(), [make_dataset(api.sandbox) for _ in range(2)]
    mapping = api.mapping(datasets[0])
    one, two = (api.flow(source, each, mapping) for each in datasets)
    run = api.last_run(one)
    assert run["drift"]["vanishedColumns"] == ["points"]

    assert counts(api.act(run, "accept_rename", column="points", newName="score"))[2] == 2
    assert counts(api.run(two))[0] == "failed"
    set_mapping(Dataflow.objects.get(public_id=two), MEMBER_MAPPING[:3], actor=operator())
    assert api.call("GET", f"{PREP}/mappingSets/{mapping}")["version"] == 0
    body = {"xdmSchema": datasets[0].schema.reference, "mappings": MEMBER_MAPPING[:2]}
    assert api.call("PUT", f"{PREP}/mappingSets/{mapping}", body)["version"] == 1
    assert Dataflow.objects.get(public_id=one).rules == MEMBER_MAPPING

    gold = {"value": apply("=", field("id"), "m1")}
    api.patch("sourceConnections", source, put("/params/filters", gold))
    assert counts(api.run(two)) == ("success", 2, 1, 0, 1)
    moved = api.patch("flows", one, put("/transformations/0/params/mappingVersion", 1))
    assert moved["options"]["rowFilter"] == '${id} == "m1"'
    assert Dataflow.objects.get(public_id=one).rules == MEMBER_MAPPING[:2]
    assert [each["id"] for each in api.call("GET", "/sourceConnections")["items"]] == [source]
    listed = api.call("GET", "/flows", property=f"sourceConnectionIds=={source}")["items"]
    assert {each["id"] for each in listed} == {one, two}


def test_parts_cannot_go_before_their_flow_and_outlive_it(api):
    api.upload("in/a.csv", members_csv(9, 1))
    flow, dataset = api.members(options={"partialIngestionPercent": "10"})
    shown, _ = api.read("flows", flow), api.last_run(flow)
    parts = [
        f"{PREP}/mappingSets/{shown['transformations'][0]['params']['mappingId']}",
        f"/targetConnections/{shown['targetConnectionIds'][0]}",
        f"/sourceConnections/{shown['sourceConnectionIds'][0]}",
        f"/connections/{api.account}",
    ]

    for path in parts:
        api.refused("DELETE", path, status=409)
    moved = [put("/params/dataSetId", make_dataset(api.sandbox).public_id)]
    api.refused("PATCH", parts[1], moved, 409)
    assert "dropFailedRows=true" in api.refused("DELETE", f"/flows/{flow}", status=409)
    api.call("DELETE", f"/flows/{flow}", dropFailedRows=True, expect=204)
    for path in parts:
        api.call("DELETE", path, expect=204)
    assert (len(stored(dataset)), Selection.objects.count(), Mapping.objects.count()) == (9, 0, 0)


def test_bad_flow_is_refused_by_field_and_leaves_nothing(api):
    dataset = make_dataset(api.sandbox)
    mapping, other = api.mapping(dataset), make_dataset(api.sandbox, VISITS)
    good = api.flow_body(api.source(), dataset, mapping)
    unfit = api.mapping(other, [{"source": "city", "destination": "city"}])

    for name, change in {
        "flowSpec.id": {"flowSpec": {"id": "x"}},
        "scheduleParams.interval": {"scheduleParams": {"frequency": "minute", "interval": 14}},
        "scheduleParams.frequency": {"scheduleParams": {"interval": 3}},
        "scheduleParams.cron": {"scheduleParams": {"frequency": "cron", "cron": "soon"}},
        "options.partialIngestionPercent": {"options": {"partialIngestionPercent": 101}},
        "options.rowFilter": {"options": {"rowFilter": "1 +"}},
        "transformations": {"transformations": [{"params": {"mappingId": unfit}}]},
        "transformations[0].params": {"transformations": [{"params": {"mappingID": mapping}}]},
        "transformations.deltaColumn": {
            "transformations": [{"params": {"deltaColumn": {"name": "id"}}}]
        },
    }.items():
        assert api.refused("POST", "/flows", good | change).startswith(f"{name}: ")
    assert (Dataflow.objects.count(), Selection.objects.count()) == (0, 1)


def test_schedule_options_and_tags_are_patched_alone(api):
    schedule = {"startTime": 4102444800, "frequency": "cron", "cron": "30 6 * * *"}
    schedule |= {"timeZone": "Europe/Oslo", "backfill": False}
    flow, _ = api.members(scheduleParams=schedule, options={"partialIngestionPercent": 2.5})

    shown = api.patch(
        "flows", flow, put("/options/onChange", "replace"), put("/tags/-", "a", "add")
    )
    assert (shown["scheduleParams"], shown["tags"]) == (schedule, ["a"])
    assert (shown["options"]["partialIngestionPercent"], "lastRunDetails" in shown) == (2.5, False)
    removal = {"op": "remove", "path": "/options/partialIngestionPercent"}
    shown = api.patch("flows", flow, removal, put("/scheduleParams", MANUAL))
    assert "partialIngestionPercent" not in shown["options"]
    assert (shown["scheduleParams"], shown["options"]["onChange"]) == (MANUAL, "replace")


def test_failed_run_is_tried_accepted_and_its_rows_corrected(api, client):
    api.upload("in/a.csv", members_csv(8, 2))
    flow, dataset = api.members(scheduleParams=MANUAL)
    assert api.call("POST", f"/flows/{flow}/dryRun", expect=202)["status"] == "queued"
    failed = api.run(flow)
    tried = api.call("GET", f"/flows/{flow}/dryRun")
    assert (tried["status"], [row["_line"] for row in tried["sample"]]) == ("failed", [10, 11])
    assert (failed["blockedBy"], len(failed["attempts"])) == ([f"/{api.bucket}/in/a.csv"], 1)

    accepted = api.act(failed, "accept")
    assert counts(accepted) == ("success", 10, 8, 2, 0)
    assert counts(api.act(accepted, "re_trigger")) == ("success", 0, 0, 0, 0)
    assert api.act(accepted, "replay")["kind"] == "replay"
    batch = accepted["activities"][1]["targetInfo"][0]["reference"]["ids"][0]
    meta = f"/data/foundation/export/batches/{batch}/meta?path=row_error_samples.json"
    rows = client.get(meta, headers=api.headers).getvalue().replace(b"lots", b"1")
    api.call("POST", f"/flows/{flow}/corrections", rows, name="fixed.json", expect=202)
    assert counts(api.last_run(flow)) == ("success", 2, 2, 0, 0)
    assert len(stored(dataset)) == 10


def test_files_are_listed_set_aside_and_loaded_again(api):
    api.upload("in/a.csv", members_csv(3))
    api.upload("in/b.csv", members_csv(0, 2, first=4))
    flow, dataset = api.members()
    files, good, bad = f"/flows/{flow}/files", *(f"/{api.bucket}/in/{n}.csv" for n in "ab")

    assert counts(api.act(api.last_run(flow), "set_aside", path=bad))[2] == 3
    first = api.call("GET", files, limit=1)
    [second] = api.call("GET", files, limit=1, start=1)["data"]
    assert (first["data"][0]["state"], first["counts"]["loaded"]) == ("set_aside", 1)
    assert (second["path"], second["outputRecordCount"]) == (good, 3)
    again = api.call("POST", f"{files}/action", {"path": good}, op="load_again")["runId"]
    assert api.last_run(flow)["id"] == again
    api.call("POST", f"/flows/{flow}/action", op="resync")
    assert (api.last_run(flow)["counts"]["filesSetAside"], len(stored(dataset))) == (1, 3)


def test_queued_run_is_cancelled_and_a_window_limits_the_next(api):
    api.upload("in/a.csv", members_csv(3))
    flow, dataset = api.members()
    queued = api.read("flows", flow)["lastRunDetails"]

    assert counts(api.act(queued, "cancel"))[0] == "cancelled"
    run = api.run(flow, windowStartTime=1000, windowEndTime="2000")
    window = run["activities"][0]["durationSummary"]["extensions"]
    assert (window, stored(dataset)) == ({"windowStart": 10**6, "windowEnd": 2 * 10**6}, [])
    api.call("POST", f"/flows/{flow}/action", op="disable")
    assert "disabled" in api.refused("POST", "/runs", {"flowId": flow})


def test_new_column_is_added_and_an_empty_reload_confirmed(api):
    api.upload("in/a.csv", b"id,size\na,1\n")
    dataset = make_dataset(api.sandbox, VISITS)
    flow = api.flow(api.source(), dataset, options={"writeMode": "reload"})

    run = api.act(api.last_run(flow), "add_column", column="size")
    assert (run["drift"]["addedColumns"], stored(dataset)[0]["size"]) == (["size"], 1)
    api.upload("in/a.csv", b"id,size\n")
    assert api.act(api.run(flow), "confirm_empty")["counts"]["removedRecords"] == 1


def test_flow_made_here_shows_in_the_portal_before_and_after_its_run(api, client):
    api.upload("in/a.csv", members_csv(3))
    flow, _ = api.members(scheduleParams=MANUAL)
    client.force_login(make_member(api.sandbox).user)
    pages = [f"dataflows/{flow}/{tab}" for tab in ("", "setup/", "files/", "mapping/")]

    for _ in range(2):
        for page in ("dataflows/", *pages):
            assert b"Mine" in client.get(api.sandbox.portal_path + page).content, page
        pages.append(f"runs/{api.run(flow)['id']}/")


def test_lists_take_as_many_queries_for_three_as_for_one(api):
    kinds = ("connections", "sourceConnections", "targetConnections", "flows", "runs")
    paths = [f"{PREP}/mappingSets", *(f"{FLOW}/{kind}" for kind in kinds)]

    def measure(flows):
        for _ in range(flows):
            api._account = None
            api.last_run(api.members()[0])
        with CaptureQueriesContext(connection) as queries:
            size = len(json.dumps([api.call("GET", path) for path in paths]))
        return len(queries), size

    (few, small), (many, large) = measure(1), measure(2)
    assert few == many
    assert large > 2.5 * small
