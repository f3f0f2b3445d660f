"""What the Registry does beyond aepp's calls."""

import pytest

from apps.datasets.models import FieldGroup, Schema
from apps.datasets.schema_edits import add_field, editor_of
from apps.datasets.services import create_dataset
from forebay.engine.schema.fields import Field, Kind
from forebay.engine.schema.standard import EVENT, PROFILE, RECORD, XDM
from tests.api.calling import database
from tests.api.scripting import Script
from tests.factories import MEMBER_SCHEMA, make_dataflow, make_dataset, operator, run_to_end

TEXT = {"type": "string"}


@pytest.fixture
def api(sandbox):
    return Script(sandbox, "/data/foundation/schemaregistry")


def accept(form):
    return {"Accept": f"application/vnd.adobe.{form}+json; version=1"}


def path_of(resource):
    return f"/tenant/{resource['meta:resourceType']}/{resource['meta:altId']}"


def make(api, kind, *references, title="Made", **properties):
    body = {"title": title, "allOf": [{"$ref": each} for each in references]}
    made = api("POST", f"/tenant/{kind}", body | ({"properties": properties} if properties else {}))
    assert "$id" in made, made
    return made


def nest(api):
    """A schema, its field group, and that group's data type."""
    place = make(api, "datatypes", city=TEXT, title="Place")
    group = make(api, "fieldgroups", home={"$ref": place["$id"]}, title="Home")
    return make(api, "schemas", PROFILE, group["$id"], title="People"), group, place


def test_plain_schema_shows_with_types_and_survives_an_echo(api, sandbox):
    schema = make_dataset(sandbox).schema
    path = f"/tenant/schemas/{schema.reference}"

    shown = api("GET", path)
    echoed = api("PUT", path, shown)

    assert (shown["title"], shown["allOf"], shown["meta:extends"]) == (schema.name, [], [])
    assert shown["properties"]["points"] == {"type": "integer", "meta:xdmType": "long"}
    assert echoed["version"] == "1.1"
    assert Schema.objects.get().definition == MEMBER_SCHEMA


def test_echoed_type_does_not_pin_an_integers_size(api):
    small = {"type": "integer", "minimum": 0, "maximum": 100}
    made = make(api, "schemas", implied=small, stated=small | {"meta:xdmType": "int"})
    wider = [
        {"op": "replace", "path": f"/properties/{name}/maximum", "value": 1000}
        for name in made["properties"]
    ]

    changed = api("PATCH", path_of(made), wider)

    assert [each["meta:xdmType"] for each in made["properties"].values()] == ["byte", "int"]
    assert [each["meta:xdmType"] for each in changed["properties"].values()] == ["short", "int"]


def test_accept_picks_the_form(api):
    made = make(api, "schemas", PROFILE, title="T")
    named = {"title": {"type": "string", "title": "Title", "description": "Mr or Ms"}}
    api("PATCH", path_of(made), {"op": "add", "path": "/properties", "value": named})

    bare = api("GET", path_of(made), headers=accept("xed-full-notext"))
    [listed] = api("GET", "/tenant/schemas", headers=accept("xdm-id"))["results"]

    assert not {"title", "description", "allOf"} & bare.keys()
    assert list(bare["properties"]) == ["_id", "personID", "title"]
    assert bare["properties"]["title"] == {"type": "string", "meta:xdmType": "string"}
    assert listed.keys() == {"$id", "meta:altId", "version", "title"}
    assert api("GET", "/global/classes/_xdm.context.profile")["$id"] == PROFILE
    assert api("GET", path_of(made).replace("tenant", "global", 1))["status"] == 404


def test_lists_are_paged_except_data_types(api):
    for title in "bac":
        make(api, "schemas", PROFILE, title=title)
        make(api, "datatypes", title=title, city=TEXT)

    first = api("GET", "/tenant/schemas", limit=2, orderby="title")
    second = api("GET", "/tenant/schemas", start=first["_page"]["next"])

    assert [each["title"] for each in first["results"] + second["results"]] == ["a", "b", "c"]
    assert second["_page"]["next"] is None
    assert api("GET", "/tenant/datatypes", property="title~[ab]")["_page"]["count"] == 2


def test_change_to_a_data_type_reaches_the_schema_and_is_judged_there(api, tmp_path, sandbox):
    schema, _, place = nest(api)
    (tmp_path / "people.csv").write_text("city\nOslo\n")
    dataset = create_dataset("People", Schema.objects.get(), actor=operator())
    rule = {"sourceType": "ATTRIBUTE", "source": "city", "destination": "home.city"}
    run_to_end(make_dataflow(sandbox, tmp_path / "people.csv", dataset=dataset, mapping=[rule]))

    api("PATCH", path_of(place), {"op": "add", "path": "/properties/zip", "value": TEXT})
    before = database()
    refused = api("PATCH", path_of(place), {"op": "remove", "path": "/properties/city"})

    full = api("GET", path_of(schema), headers=accept("xed-full"))
    assert list(full["properties"]["home"]["properties"]) == ["city", "zip"]
    assert "must also suit People. This schema holds data, so home.city" in refused["detail"]
    assert api("DELETE", path_of(place))["status"] == 409
    assert database() == before


def test_change_is_judged_in_field_groups_that_no_schema_uses(api):
    place = make(api, "datatypes", city=TEXT)
    make(api, "fieldgroups", place["$id"], city=TEXT, title="Twice")
    outer = make(api, "datatypes", place={"$ref": place["$id"]})

    def refusal(path, value):
        return api("PATCH", path_of(place), {"op": "add", "path": path, "value": value})["detail"]

    assert "must also suit Twice" in refusal("/properties/city/type", "integer")
    assert "refers to itself" in refusal("/properties/outer", {"$ref": outer["$id"]})


def test_union_tag_locks_the_schema_and_stays(api):
    made = make(api, "schemas", EVENT, page=TEXT)
    path = path_of(made)
    api("PATCH", path, {"op": "add", "path": "/meta:immutableTags/-", "value": "union"})

    def refusal(place):
        return api("PATCH", path, {"op": "remove", "path": place})["detail"]

    assert "is enabled for Profile, so page cannot be removed" in refusal("/properties/page")
    assert "cannot be removed" in refusal("/meta:immutableTags")
    del made["meta:immutableTags"]
    assert api("PUT", path, made)["meta:immutableTags"] == ["union"]


@pytest.mark.parametrize(
    ("kind", "body", "status", "says"),
    [
        ("schemas", {"allOf": [{"$ref": PROFILE}, {"$ref": EVENT}]}, 400, "only one class"),
        ("schemas", {"allOf": [{"$ref": XDM + "context/identitymap"}]}, 400, "allOf: "),
        ("schemas", {"allOf": [{"$ref": XDM + "context/other"}]}, 400, "not a known class"),
        ("schemas", {"properties": {"a": TEXT}, "oneOf": [{}, {}]}, 400, "cannot enforce"),
        ("classes", {"properties": {"a": TEXT}}, 400, "one behaviour"),
        ("fieldgroups", {"allOf": [{"$ref": RECORD}]}, 400, "Only a schema"),
        ("behaviors", {"properties": {"a": TEXT}}, 405, "built in"),
    ],
)
def test_bad_definition_is_refused(api, kind, body, status, says):
    before = database()

    reply = api("POST", f"/tenant/{kind}", {"title": "Bad", **body})

    assert (reply["status"], says in reply["detail"]) == (status, True), reply
    assert database() == before


def test_stale_if_match_and_fixed_keys_are_refused(api):
    made = make(api, "schemas", PROFILE)
    match = {"If-Match": made["meta:registryMetadata"]["eTag"]}

    assert api("PUT", path_of(made), made, match)["version"] == "1.1"
    assert api("PUT", path_of(made), made, match)["status"] == 412
    assert api("PATCH", path_of(made), {"op": "remove", "path": "/$id"})["status"] == 400


def test_descriptor_keeps_odd_names_and_reaches_into_arrays(api):
    lines = {"type": "array", "items": {"properties": {"a.b/c": TEXT}}}
    source = {"xdm:sourceSchema": make(api, "schemas", lines=lines)["$id"], "xdm:namespace": "N"}
    body = {"@type": "xdm:descriptorIdentity", "xdm:sourceProperty": "/lines[*]/a.b~1c", **source}

    made = api("POST", "/tenant/descriptors", body)
    refused = api("POST", "/tenant/descriptors", body | {"xdm:sourceProperty": "/lines"})

    assert body.items() <= made.items()
    assert api("GET", "/tenant/descriptors") == {"xdm:descriptorIdentity": [made]}
    assert api("POST", "/tenant/descriptors", body)["status"] == 409
    assert refused["detail"].startswith("xdm:sourceProperty: ")


def test_what_the_api_made_opens_and_changes_in_the_portal(api, client, sandbox):
    schema, group, _ = nest(api)
    api(
        "PUT",
        path_of(schema),
        schema | {"allOf": [e | {"type": "object"} for e in schema["allOf"]]},
    )
    row = Schema.objects.get()
    client.force_login(operator().user)
    pages = [f"field-groups/{each.public_id}/" for each in FieldGroup.objects.all()]

    add_field(row, ("home",), Field("floor", Kind.INT), actor=operator())

    for page in (f"schemas/{row.public_id}/", *pages):
        assert "city" in client.get(sandbox.portal_path + page).text
    assert ("home", "floor") in editor_of(Schema.objects.get()).fields
    assert group["$id"] in api("GET", path_of(schema))["meta:extends"]


def test_lists_take_a_fixed_number_of_queries(api):
    def grow():
        source = {"xdm:sourceSchema": nest(api)[0]["$id"], "xdm:sourceProperty": "/_id"}
        identity = {"@type": "xdm:descriptorIdentity", "xdm:namespace": "N", **source}
        api("POST", "/tenant/descriptors", identity)
        kinds = ("schemas", "fieldgroups", "datatypes", "descriptors")
        return [api.queries(f"/tenant/{kind}", headers=accept("xed-full")) for kind in kinds]

    assert grow() == grow()
