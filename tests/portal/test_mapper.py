import hashlib
import json

import pytest

from apps.dataflows.models import Dataflow
from apps.dataflows.services import set_mapping
from tests import factories
from tests.factories import MEMBER_MAPPING, MEMBER_SCHEMA, members_csv, stored
from tests.portal.visiting import Controls, extras, finish, to_mapping

TEXT = {"type": "string"}
ITEMS = {"type": "array", "items": {"type": "object", "properties": {"sku": TEXT}}}
ORDER = json.dumps([{"id": "a", "lines": [{"code": "x"}, {"code": "y"}]}]).encode()


def given(**properties):
    return {"target": "paste", "definition": json.dumps({"properties": properties})}


def hash_this(visitor):
    return visitor.submit(hash=visitor.markup.partition('name="hash" value="')[2][:12])


def test_columns_find_their_fields_and_a_doubtful_match_says_why(admin):
    name = {"type": "object", "properties": {"firstName": TEXT}}
    schema = given(name=name, points={"type": "integer"})

    to_mapping(admin, b"fname,points\nKelp,1\nReed,lots\n", **schema)

    assert admin.value("Source for name.firstName") == ["fname"]
    assert admin.text.count("Check this match") == 1
    assert "1 of 2 sample values do not convert" in admin.text


@pytest.mark.parametrize(
    ("details", "record"),
    [
        ({}, ["email"]),
        (given(email=TEXT), ["email"]),
        (given(email=TEXT | {"format": "email"}, emailHash=TEXT), ["emailHash"]),
    ],
)
def test_one_click_stores_only_the_digest_of_a_personal_column(admin, details, record):
    to_mapping(admin, b"email\n Kelp@Shop.example\n", **details)
    assert "email looks like email addresses" in admin.text

    assert "Hash this" not in hash_this(admin).text

    [row] = stored(finish(admin.submit()).dataflow.dataset)
    digest = hashlib.sha256(b"kelp@shop.example").hexdigest()
    assert {name: value for name, value in row.items() if value} == dict.fromkeys(record, digest)


@pytest.mark.parametrize("is_given", [True, False])
def test_an_array_is_mapped_element_by_element(admin, is_given):
    to_mapping(admin, ORDER, "o.json", **(given(id=TEXT, items=ITEMS) if is_given else {}))

    if is_given:
        admin.submit({"Source for items[*].sku": "lines[*].code"})
    else:
        line = ("items[*].sku", "ATTRIBUTE", "lines[*].code", "string")
        admin.submit({"Keep lines": None}, **extras(line))

    items = [{"sku": "x"}, {"sku": "y"}]
    assert stored(finish(admin).dataflow.dataset) == [{"id": "a", "items": items}]


def test_a_mistake_is_marked_beside_its_field(admin):
    to_mapping(admin, members_csv(1)).submit(**extras(("x", "EXPRESSION", "trim(uper(id))", "")))

    beside = admin.markup.partition('id="about-extra-1"')[2]
    assert "At character 6" in beside
    assert "trim(<mark>u</mark>per(id))" in beside
    assert 'data-inserts="upper("' in admin.markup


def test_saving_changes_only_the_rule_that_was_touched(admin, sandbox, tmp_path):
    (tmp_path / "a.csv").write_bytes(b"id,a.b\n1,2\n")
    fields = dict.fromkeys(("id", "a b", "note", "blank", "dotted", "code", "sum"), TEXT)
    schema = {"properties": fields | {"items": ITEMS, "tags": {"type": "array", "items": TEXT}}}
    rules = [
        {"sourceType": kind, "source": source, "destination": destination}
        for kind, source, destination in (
            ("STATIC", "\n two\r\nlines ", "note"),
            ("ATTRIBUTE", "lines[*].code", "items[*].sku"),
            ("EXPRESSION", "concat(id,\n  id)", "sum"),
            ("ATTRIBUTE", "${ID}", "a b"),
            ("STATIC", "", "blank"),
            ("ATTRIBUTE", "a.b", "dotted"),
            ("EXPRESSION", "sha256(lower(trim(${id})))", "code"),
            ("ATTRIBUTE", "id", "tags[1]"),
        )
    ]
    dataset = factories.make_dataset(sandbox, schema)
    dataflow = factories.make_dataflow(sandbox, tmp_path, dataset=dataset, mapping=rules)

    admin.open("dataflow-mapping", dataflow).submit({"Source for id": "id"})

    assert Dataflow.objects.get().rules == [*rules, MEMBER_MAPPING[0]]


def test_a_stale_form_cannot_undo_another_change(admin, load):
    dataflow = load(1).dataflow
    admin.open("dataflow-mapping", dataflow)
    rules = [*MEMBER_MAPPING[:3], {"sourceType": "STATIC", "source": "1", "destination": "points"}]
    set_mapping(dataflow, rules, actor=admin.actor)

    assert "was changed while this page was open" in admin.submit().text
    assert Dataflow.objects.get().rules == rules


def test_the_preview_shows_skipped_rows_and_warnings(admin):
    schema = {"target": "paste", "definition": json.dumps(MEMBER_SCHEMA)}
    to_mapping(admin, members_csv(1, 1), row_filter='id != "m1"', allows_warnings="on", **schema)
    labelled = {"Source for emailHash": "id", "Source for points": ""}

    admin.submit(labelled, preview=1, **extras(("points", "EXPRESSION", "points * 2", "")))

    assert "1 Skipped by the row filter" in admin.text
    assert '<div class="warns">points:' in admin.markup


@pytest.mark.parametrize("source", ["EMAIL", 'concat(email, "")'])
def test_a_hashed_column_that_another_field_stores_is_pointed_out(admin, source):
    warning = "email is hashed, but the field copy is made from its clear value"
    hash_this(to_mapping(admin, b'{"email": "kelp@shop.example"}', "a.json"))
    assert "is hashed, but" not in admin.text

    assert warning in admin.submit(preview=1, **extras(("copy", "EXPRESSION", source, ""))).text
    admin.submit()
    factories.work()
    assert warning in admin.reload().text
    assert warning in admin.open("dataflow-setup", finish(admin).dataflow).text


def test_a_field_that_is_hashed_in_any_way_starts_hashed_in_a_new_dataflow(admin, load):
    rules = [MEMBER_MAPPING[0], MEMBER_MAPPING[1] | {"source": "sha256(email)"}]
    dataset = load(1, mapping=rules).dataflow.dataset

    to_mapping(admin, members_csv(1), target="dataset", dataset=dataset.public_id)

    assert admin.value("Hash emailHash") == ["on"]


def test_an_unmapped_required_field_is_called_out_and_the_rest_is_previewed(admin):
    person = {"type": "object", "required": ["key"], "properties": {"key": TEXT, "city": TEXT}}
    schema = {"required": ["code"], "properties": {"code": TEXT, "person": person, "tier": TEXT}}

    to_mapping(admin, members_csv(1), target="paste", definition=json.dumps(schema))
    assert "The schema requires code , which" in admin.text
    assert admin.text.count("Needs a source") == 1

    line = ("person.city", "EXPRESSION", "upper(tier)", "")
    admin.submit(preview=1, **extras(line))
    assert "requires code , person.key , which" in admin.text
    assert "Gives GOLD" in admin.text
    assert admin.submit().path.endswith("/mapping/")


def test_a_live_preview_knows_each_line_by_its_place(admin):
    to_mapping(admin, members_csv(1, 1))
    lines = extras(("", "EXPRESSION", "", ""), ("twice", "EXPRESSION", "points * 2", "long"))
    values = Controls(admin.markup).values | lines | {"preview": 1}

    changes = admin.client.post(admin.path, values, headers={"HX-Request": "true"}).text

    assert "<form" not in changes
    assert 'id="about-extra-1"' not in changes
    assert "Gives 2" in (second := changes.partition('id="about-extra-2"')[2])
    assert "In 1 of the first 2 rows" in second
