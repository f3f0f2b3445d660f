import pytest

from tests.api.flowing import PREP, Script
from tests.factories import MEMBER_MAPPING, make_dataset

SETS = f"{PREP}/mappingSets"


@pytest.fixture
def api(sandbox, s3):
    return Script(sandbox, s3)


@pytest.fixture
def a_set(sandbox):
    schema = make_dataset(sandbox).schema.reference
    return lambda rules: {"outputSchema": {"schemaRef": {"id": schema}}, "mappings": rules}


def test_older_spellings_are_read_and_versions_kept(api, a_set):
    old = [
        {"sourceAttribute": "id", "destinationXdmPath": "id", "name": "Key"},
        {"sourceType": "text/x.schema-path", "source": "hash", "destination": "emailHash"},
    ]
    id = api.call("POST", SETS, a_set(old) | {"name": "Old"})["id"]
    latest = api.call("PUT", f"{SETS}/{id}", a_set(MEMBER_MAPPING))

    first = api.call("GET", f"{SETS}/{id}", version=0)["mappings"]
    assert [(rule["sourceType"], rule["source"]) for rule in first] == [
        ("ATTRIBUTE", "id"),
        ("ATTRIBUTE", "hash"),
    ]
    assert (first[0]["name"], first[0]["id"]) == ("Key", latest["mappings"][0]["id"])
    assert api.call("GET", SETS, name="Old")["data"] == [latest]
    assert api.call("GET", SETS, name="Other")["data"] == []
    api.refused("GET", f"{SETS}/{id}", status=404, version=2)


def test_each_rule_gets_its_verdict_and_a_bad_set_is_not_saved(api, a_set):
    def verdicts(rules):
        return api.call("POST", f"{SETS}/validate", a_set(rules))["validationResponse"]

    bad = [MEMBER_MAPPING[0], {"source": "a", "destination": "teir"}, {"destination": "points"}]

    assert verdicts(MEMBER_MAPPING) == [{"status": "SUCCESS", "errors": None}] * 4
    assert [each["status"] for each in verdicts(bad)] == ["SUCCESS", "FAILED", "FAILED"]
    assert 'Did you mean "tier"' in verdicts(bad)[1]["errors"][0]["exception"]
    assert "requires emailHash" in verdicts(MEMBER_MAPPING[:1])[1]["errors"][0]["exception"]
    assert api.refused("POST", SETS, a_set(bad[:2])).startswith("mappings: Mapping 2")
    assert api.call("GET", SETS)["data"] == []


def test_preview_judges_rows_as_a_run_would(api, a_set):
    rows = [{"id": 7, "email": "a@b.example", "points": points} for points in ("5", "lots")]
    body = {"data": rows, "mappingSet": a_set(MEMBER_MAPPING)}

    good, bad = api.call("POST", f"{SETS}/preview", body)

    assert (good["data"]["id"], good["data"]["points"], good["errors"]) == ("7", 5, None)
    assert (bad["data"], bad["errors"][0]["columnName"]) == (None, "points")
    assert api.refused("POST", f"{SETS}/preview", body | {"data": [1]}).startswith("data: ")
