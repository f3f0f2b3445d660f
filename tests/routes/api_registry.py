from apps.datasets.models import FieldGroup
from apps.datasets.schemas import create_schema, save_field_group
from forebay.engine.schema.standard import PROFILE
from tests.factories import operator
from tests.routes.api import Call, by_id

FIELDS = {"properties": {"street": {"type": "string"}, "floor": {"type": "integer", "minimum": 0}}}


def extend(world):
    world.data_type = FieldGroup(
        sandbox=world.sandbox, name="Place", kind="datatypes", definition=FIELDS
    )
    save_field_group(world.data_type, actor=operator())
    world.unused_schema = create_schema(world.sandbox, "Unused", FIELDS, actor=operator())


def of(kind, body=None, resource=None, accept=""):
    def ask(world):
        request = {"path": {"container": "tenant", "kind": kind}}
        request["headers"] = {"Accept": f"application/vnd.adobe.xed{accept}+json"}
        if resource:
            request["path"]["resource"] = getattr(world, resource).reference
        return request | ({"body": body(world)} if body else {})

    return ask


def schema(world):
    return {"title": "S", "allOf": [{"$ref": PROFILE}, {"$ref": world.group.reference}]}


def group(world):
    home = {"properties": {"home": {"$ref": world.data_type.reference}}}
    return {"title": "G", "definitions": {"own": home}, "allOf": [{"$ref": "#/definitions/own"}]}


def one_more_group(world):
    return [{"op": "add", "path": "/allOf/-", "value": {"$ref": world.group.reference}}]


def descriptor(world):
    return {
        "@type": "xdm:descriptorIdentity",
        "xdm:sourceSchema": world.schema.reference,
        "xdm:sourceProperty": "/emailHash",
        "xdm:namespace": "Email",
    }


identity = by_id(descriptor="identity")

CALLS = [
    Call("registry-stats"),
    Call("registry-list", "get", of("schemas")),
    Call("registry-list", "get", of("fieldgroups", accept="-full")),
    Call("registry-list", "post", of("schemas", schema)),
    Call("registry-list", "post", of("fieldgroups", group)),
    Call("registry-resource", "get", of("schemas", None, "schema", "-full-desc")),
    Call("registry-resource", "get", of("datatypes", None, "data_type")),
    Call("registry-resource", "put", of("fieldgroups", group, "group")),
    Call("registry-resource", "put", of("schemas", schema, "unused_schema")),
    Call("registry-resource", "patch", of("schemas", one_more_group, "schema")),
    Call("registry-resource", "delete", of("schemas", None, "unused_schema")),
    Call("registry-resource", "delete", of("datatypes", None, "data_type")),
    Call("descriptors"),
    Call("descriptors", "post", lambda world: {"body": descriptor(world)}),
    Call("descriptor", "get", identity),
    Call("descriptor", "put", lambda world: identity(world) | {"body": descriptor(world)}),
    Call("descriptor", "delete", identity),
]
