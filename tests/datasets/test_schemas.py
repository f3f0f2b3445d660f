import copy

import pytest
from django.core.exceptions import ValidationError

from apps.datasets import schemas
from apps.datasets.models import FieldGroup
from apps.datasets.services import create_dataset
from apps.orgs.actors import inside
from forebay.engine.schema.standard import EVENT, PROFILE, XDM
from tests.factories import (
    MEMBER_SCHEMA,
    make_dataflow,
    make_dataset,
    make_sandbox,
    members_csv,
    operator,
    run_to_end,
    stored,
)

TEXT = {"type": "string"}


def club_fields(**fields):
    return {
        "definitions": {"club": {"properties": {"_birds": {"properties": fields}}}},
        "allOf": [{"$ref": "#/definitions/club"}],
    }


def make_group(sandbox, **fields):
    group = FieldGroup(sandbox=sandbox, name="Club", definition=club_fields(**fields))
    schemas.save_field_group(group, actor=operator())
    return group


def compose(sandbox, schema_class, *groups):
    definition = schemas.composed(schema_class, list(groups))
    return schemas.create_schema(sandbox, "Composed", definition, actor=operator())


def with_fields(**fields):
    document = copy.deepcopy(MEMBER_SCHEMA)
    document["properties"] |= fields
    return document


@pytest.fixture
def dataflow(sandbox, tmp_path):
    (tmp_path / "a.csv").write_bytes(members_csv(2))
    return make_dataflow(sandbox, tmp_path)


def test_class_and_field_groups_merge_into_one_tree(sandbox):
    groups = [make_group(sandbox, id=TEXT), make_group(sandbox, tier=TEXT)]

    schema = compose(
        sandbox, PROFILE, XDM + "context/profile-person-details", *(g.reference for g in groups)
    )

    schema.refresh_from_db()
    assert schema.behaviour == "record"
    assert [child.name for child in schema.root.children] == ["_id", "personID", "person", "_birds"]
    assert [child.name for child in schema.root.children[-1].children] == ["id", "tier"]


def test_time_series_requires_an_id_and_a_timestamp(sandbox):
    schema = compose(sandbox, EVENT)

    assert schema.behaviour == "time-series"
    assert [child.name for child in schema.root.children if child.required] == ["_id", "timestamp"]


def test_schema_has_one_class(sandbox):
    with pytest.raises(ValidationError, match="only one class"):
        compose(sandbox, PROFILE, EVENT)


def test_field_group_of_another_sandbox_is_unknown(sandbox):
    reference, other = make_group(sandbox, id=TEXT).reference, make_sandbox(sandbox.organisation)

    with inside(other), pytest.raises(ValidationError, match="not a known class"):
        compose(other, PROFILE, reference)


def test_field_group_change_reaches_its_schemas_and_obeys_their_data(sandbox, tmp_path):
    group = make_group(sandbox, id=TEXT)
    dataset = create_dataset("Club", compose(sandbox, PROFILE, group.reference), actor=operator())
    (tmp_path / "a.csv").write_bytes(members_csv(1))
    mapping = [{"source": "id", "destination": "_birds.id"}]
    run_to_end(make_dataflow(sandbox, tmp_path, dataset=dataset, mapping=mapping))

    group.definition = club_fields(id=TEXT, tier=TEXT)
    schemas.save_field_group(group, actor=operator())
    assert stored(dataset)[0]["_birds"] == {"id": "m1", "tier": None}

    group.definition = club_fields(tier=TEXT)
    with pytest.raises(ValidationError, match="cannot be removed"):
        schemas.save_field_group(group, actor=operator())
    group.refresh_from_db()
    assert group.definition == club_fields(id=TEXT, tier=TEXT)


def test_anything_may_change_until_there_is_data(dataflow):
    schema = dataflow.dataset.schema
    schemas.update_schema(schema, with_fields(points={"type": "number"}), actor=operator())
    run_to_end(dataflow)

    with pytest.raises(ValidationError, match="points cannot change from double"):
        schemas.update_schema(schema, MEMBER_SCHEMA, actor=operator())


def test_older_rows_read_with_added_and_widened_fields(dataflow):
    run_to_end(dataflow)

    wider = with_fields(points=TEXT, home={"properties": {"city": TEXT}})
    schemas.update_schema(dataflow.dataset.schema, wider, actor=operator())

    assert [(row["points"], row["home"]) for row in stored(dataflow.dataset)] == [
        ("1", None),
        ("2", None),
    ]


def test_identities_name_real_fields_and_one_is_primary(sandbox):
    schema, actor = make_dataset(sandbox).schema, operator()
    schemas.add_identity(schema, "id", "Member", primary=True, actor=actor)

    with pytest.raises(ValidationError, match="only one primary"):
        schemas.add_identity(schema, "emailHash", "Email", primary=True, actor=actor)
    with pytest.raises(ValidationError, match="identity phone must be"):
        schemas.add_identity(schema, "phone", "Phone", actor=actor)
    with pytest.raises(ValidationError, match="identity id must be"):
        schemas.update_schema(schema, {"properties": {"other": TEXT}}, actor=actor)


def test_schema_in_use_cannot_be_deleted(sandbox):
    with pytest.raises(ValidationError, match="uses this schema"):
        schemas.delete_schema(make_dataset(sandbox).schema, actor=operator())
