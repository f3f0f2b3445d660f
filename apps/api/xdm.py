"""The Schema Registry's resources on the wire, in each form that Accept can ask for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, cast

from rest_framework.exceptions import ValidationError
from rest_framework.fields import empty
from rest_framework.request import Request

from apps.api.fields import Text
from apps.api.wire import Json, etag, millis
from apps.datasets.models import FieldGroup, Schema
from apps.datasets.models.schemas import tenant_id
from forebay.engine.schema import standard
from forebay.engine.schema.annotate import with_types, without_echoed_types, without_text
from forebay.engine.schema.compose import extended, flatten

SCHEMAS, UNION = "schemas", "union"
TAGS, EXTENDS, INTENDED = "meta:immutableTags", "meta:extends", "meta:intendedToExtend"
BUILT_IN = {
    "behaviors": standard.BEHAVIOURS,
    "classes": standard.CLASSES,
    "mixins": standard.FIELD_GROUPS,
}
# What the server says of a resource, which a client may echo and cannot change.
FIXED = {
    *("$id", "meta:altId", "meta:resourceType", "version", "meta:containerId", "imsOrg"),
    *("meta:tenantNamespace", "meta:registryMetadata", "meta:class", "meta:descriptors"),
}
_NOT_DEFINITION = {*FIXED, "title", "description", TAGS, EXTENDS}
_BRIEF = ("$id", "meta:altId", "version", "title")

# It is also a JSON Schema, with whatever keywords that has.
XdmResource = TypedDict(
    "XdmResource",
    {
        "$id": str,
        "meta:altId": str,
        "version": str,
        "title": str,
        "description": str,
        "meta:resourceType": str,
        "meta:containerId": str,
        "meta:tenantNamespace": str,
        "imsOrg": str,
        "meta:registryMetadata": dict[str, int | str],
        "meta:class": str,
        "meta:extends": list[str],
        "meta:immutableTags": list[str],
        "meta:descriptors": list[Json],
        "allOf": list[Json],
        "properties": Json,
    },
    total=False,
)


@dataclass(frozen=True)
class Entry:
    """A resource: what the server says of it, and its row unless it is built in."""

    head: Json
    row: Schema | FieldGroup | None = None

    def is_named(self, name: str) -> bool:
        return name in (self.head["$id"], self.head["meta:altId"])

    @property
    def definition(self) -> Json:
        found: Json = self.row.definition if self.row else standard.STANDARD[self.head["$id"]]
        return found


class SchemaReference(Text):
    """A schema's `$id` or `meta:altId`, which gives its row."""

    def run_validation(self, data: Any = empty) -> Schema:
        name = super().run_validation(data)
        schema = Schema.objects.filter(public_id=id_in(name)).first()
        if not schema or not entry_of(schema, {}).is_named(name):
            raise ValidationError("There is no schema here with that $id.")
        return schema


def id_in(name: str) -> str:
    """The public id with which a `$id` or `meta:altId` ends."""
    return name[-Schema.id_digits :]


def modifiers(request: Request) -> set[str]:
    """Of `application/vnd.adobe.xed-full-notext+json`, full and notext."""
    found = re.search(r"vnd\.adobe\.(?:xed|xdm)([-\w]*)\+json", request.headers.get("Accept", ""))
    return set(found[1].split("-")) if found else set()


def built_in(kind: str) -> list[Entry]:
    return [
        Entry(
            {
                "$id": reference,
                "meta:altId": "_xdm." + reference.removeprefix(standard.XDM).replace("/", "."),
                "meta:resourceType": kind,
                "version": "1.0",
                "title": node["title"],
                "meta:containerId": "global",
                EXTENDS: extended(node, {}),
            }
        )
        for reference, node in BUILT_IN.get(kind, {}).items()
    ]


def entry_of(row: Schema | FieldGroup, library: Mapping[str, Json]) -> Entry:
    """A schema needs no library."""
    organisation = row.sandbox.organisation
    namespace, kind = f"_{tenant_id(organisation)}", getattr(row, "kind", SCHEMAS)
    head: Json = {
        "$id": row.reference,
        "meta:altId": f"{namespace}.{kind}.{row.public_id}",
        "meta:resourceType": kind,
        "version": f"1.{row.revision - 1}",
        "title": row.name,
        "description": row.description,
        "meta:containerId": "tenant",
        "meta:tenantNamespace": namespace,
        "imsOrg": organisation.public_id,
        "meta:registryMetadata": {
            "repo:createdDate": millis(row.created_at),
            "repo:lastModifiedDate": millis(row.updated_at),
            "eTag": etag(row).strip('"'),
        },
    }
    if isinstance(row, FieldGroup):
        return Entry(head | {EXTENDS: extended(row.definition, library)}, row)
    # A schema may also be built straight on a behaviour, or on nothing.
    bases = [*filter(standard.is_class, row.extends), *standard.BEHAVIOURS.keys() & row.extends]
    head |= {"meta:class": bases[0]} if bases else {}
    return Entry(head | {EXTENDS: row.extends, TAGS: [UNION] if row.is_union else []}, row)


def show(entry: Entry, asked: set[str], library: Mapping[str, Json]) -> XdmResource:
    if "full" not in asked:
        # Clients append to allOf, and some lose the change if there was none.
        body = entry.definition | {"allOf": entry.definition.get("allOf", [])}
    elif isinstance(entry.row, Schema):
        body = entry.row.document
    else:
        body = flatten(entry.definition, library)
    own = {key: value for key, value in body.items() if key not in _NOT_DEFINITION}
    shown = with_types({**entry.head, "type": "object", **own})
    return cast(XdmResource, without_text(shown) if "notext" in asked else shown)


def brief(entry: Entry) -> XdmResource:
    return cast(XdmResource, {key: entry.head[key] for key in _BRIEF})


def definition_in(body: Mapping[str, Any], stored: Json) -> Json:
    """Every other keyword stays, so that one that cannot be enforced is refused, not dropped."""
    own = {key: value for key, value in body.items() if key not in _NOT_DEFINITION}
    if own.get("allOf") == []:
        del own["allOf"]
    return without_echoed_types(own, {"type": "object", **stored})
