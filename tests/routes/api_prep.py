from apps.api.mapping_sets import rule_id
from apps.dataflows.mappings import save_mapping
from apps.dataflows.models import Mapping
from tests.factories import MEMBER_MAPPING, operator
from tests.routes.api import Call, by_id

ONE = by_id(mapping="mapping")


def extend(world):
    world.mapping = Mapping(sandbox=world.sandbox)
    save_mapping(world.mapping, world.schema, MEMBER_MAPPING, actor=operator())


def a_set(world):
    schema = {"schemaRef": {"id": world.schema.reference}}
    return {"body": {"name": "Members", "outputSchema": schema, "mappings": MEMBER_MAPPING}}


def preview(world):
    row = {"id": "m1", "email": "ana@shop.example", "points": "lots"}
    return {"body": {"data": [row], "mappingSet": a_set(world)["body"]}}


def a_rule(world):
    return {"path": {"mapping": world.mapping.public_id, "rule": rule_id(world.mapping, "id")}}


CALLS = [
    Call("mapping-sets"),
    Call("mapping-sets", "post", a_set),
    Call("mapping-validate", "post", a_set, viewer=True),
    Call("mapping-preview", "post", preview, viewer=True),
    Call("mapping-set", "get", ONE),
    Call("mapping-set", "put", lambda world: ONE(world) | a_set(world)),
    Call("mapping-set", "delete", ONE),
    Call("mapping-rules", "get", ONE),
    Call("mapping-rule", "get", a_rule),
    Call("expression-validate", "post", lambda _: {"body": {"expression": "trim(a)"}}, viewer=True),
    Call("functions"),
    Call("operators"),
]
