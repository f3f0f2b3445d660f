"""Mappings, as Data Prep's mapping sets."""

import hashlib
import re
from typing import Any, NotRequired, TypedDict

from django.db.models import F, OuterRef, QuerySet, Subquery

from apps.api.envelopes import DataPage, data_page
from apps.api.errors import Refusal
from apps.api.fields import Choice, Integer, Shape, Text, shape
from apps.api.flow_service import IF_MATCH, note
from apps.api.operations import operation
from apps.api.paging import DATA, Listing
from apps.api.properties import Property
from apps.api.views import SandboxEndpoint
from apps.api.wire import AUTHORS, Json, common, from_millis, present
from apps.dataflows.assembly import filed_under
from apps.dataflows.mappings import Rule, delete_mapping, save_mapping
from apps.dataflows.models import Mapping, MappingVersion
from apps.datasets.models import Schema
from apps.orgs.permissions import Permission
from forebay.engine.prep.mapping import SOURCE_TYPES
from forebay.engine.schema.fields import MAX_FIELDS

_MEDIA_TYPES = {
    "text/x.schema-path": "ATTRIBUTE",
    "text/x.aep-xl": "EXPRESSION",
    "text/plain": "STATIC",
}
_CONTENT_TYPE = "application/vnd.adobe.xed-full+json;version=1"

RuleBody = shape(
    "MappingRuleBody",
    {
        "sourceType": Choice([*SOURCE_TYPES, *_MEDIA_TYPES], default="ATTRIBUTE"),
        **{name: note() for name in ("source", "destination", "name", "description")},
        "sourceAttribute": note(help_text="An older name for source."),
        "destinationXdmPath": note(help_text="An older name for destination."),
    },
)
_SchemaRef = shape("MappingSchemaRef", {"id": Text(300), "contentType": note(300)})
SetBody: type[Shape] = shape(
    "MappingSetBody",
    {
        "name": note(200),
        "outputSchema": shape("OutputSchemaBody", {"schemaRef": _SchemaRef()})(required=False),
        "xdmSchema": Text(300, required=False, help_text="An older way to name the schema."),
        "mappings": RuleBody.many_init(allow_empty=False, max_length=MAX_FIELDS),
    },
)
VersionQuery = shape("MappingVersionQuery", {"version": Integer(required=False)})
NameQuery = shape("MappingNameQuery", {"name": Text(200, required=False)})
LISTING = Listing(
    DATA,
    {
        "id": Property("mapping__public_id"),
        "name": Property("mapping__name", sortable=True),
        "createdDate": Property("mapping__created_at", from_millis, sortable=True),
        "modifiedDate": Property("mapping__updated_at", from_millis, sortable=True),
    },
    "-createdDate",
)


class MappingStamp(TypedDict):
    id: str
    version: int
    createdDate: int
    modifiedDate: int
    createdBy: str
    modifiedBy: str


class MappingSet(MappingStamp):
    etag: str
    name: NotRequired[str | None]
    outputSchema: NotRequired[dict[str, dict[str, str]] | None]
    mappings: list[dict[str, str]]


def schema_of(body: Json, place: str = "") -> Schema:
    """By its `$id`, its `meta:altId` or its bare id."""
    given = body["outputSchema"]["schemaRef"]["id"] if "outputSchema" in body else None
    if not (name := given or body.get("xdmSchema")):
        raise Refusal(400, f"{place}outputSchema: This field is required.")
    if schema := Schema.objects.filter(public_id=re.split("[/.]", name)[-1]).first():
        return schema
    field = "outputSchema.schemaRef.id" if given else "xdmSchema"
    raise Refusal(400, f"{place}{field}: There is no schema here with that id.")


def rules_of(body: Json) -> list[Rule]:
    def rule(given: dict[str, Any]) -> Rule:
        return given | {
            "sourceType": _MEDIA_TYPES.get(given["sourceType"], given["sourceType"]),
            "source": given.get("source", given.get("sourceAttribute", "")),
            "destination": given.get("destination", given.get("destinationXdmPath", "")),
        }

    return list(map(rule, body["mappings"]))


def _rows() -> QuerySet[MappingVersion]:
    related = (f"mapping__{name}" for name in ("sandbox__organisation", *AUTHORS))
    rows = MappingVersion.objects.select_related("schema__sandbox__organisation", *related)
    return rows.defer("schema__definition", "schema__document")


def _version(public_id: str, query: Json) -> MappingVersion:
    rows = _rows().filter(mapping__public_id=public_id)
    return rows.get(number=query["version"]) if "version" in query else rows.latest("number")


def _stamp(version: MappingVersion) -> MappingStamp:
    own = common(version.mapping)
    return {
        "id": own["id"],
        "version": version.number,
        "createdDate": own["createdAt"],
        "modifiedDate": own["updatedAt"],
        "createdBy": own["createdBy"],
        "modifiedBy": own["updatedBy"],
    }


def rule_id(mapping: Mapping, destination: str) -> str:
    """A rule keeps it from version to version."""
    return hashlib.sha256(f"{mapping.public_id}{destination}".encode()).hexdigest()[:32]


def _rules(version: MappingVersion) -> list[dict[str, str]]:
    return [
        {"id": rule_id(version.mapping, rule["destination"]), **rule}
        | version.labels.get(rule["destination"], {})
        for rule in version.rules
    ]


def _show(version: MappingVersion) -> MappingSet:
    ref = version.schema and {"id": version.schema.reference, "contentType": _CONTENT_TYPE}
    shown: MappingSet = {
        **_stamp(version),
        "etag": common(version.mapping)["etag"],
        "name": version.mapping.name or None,
        "outputSchema": {"schemaRef": ref} if ref else None,
        "mappings": _rules(version),
    }
    return present(shown)


class SetEndpoint(SandboxEndpoint):
    def save(self, mapping: Mapping) -> MappingVersion:
        mapping.name, schema = self.body.get("name", mapping.name), schema_of(self.body)
        with filed_under("mappings"):
            return save_mapping(mapping, schema, rules_of(self.body), actor=self.actor)


class MappingSets(SetEndpoint):
    @operation("List mapping sets", Permission.VIEW_SOURCES, query=NameQuery, listing=LISTING)
    def get(self) -> DataPage[MappingSet]:
        """Each at its latest version."""
        own = MappingVersion.objects.filter(mapping=OuterRef("mapping")).order_by("-number")
        rows = _rows().alias(latest=Subquery(own.values("number")[:1])).filter(number=F("latest"))
        if "name" in self.query:
            rows = rows.filter(mapping__name=self.query["name"])
        page = self.page(rows)
        return data_page(page, list(map(_show, page.rows)))

    @operation("Create a mapping set", Permission.MANAGE_SOURCES, SetBody)
    def post(self) -> MappingStamp:
        return _stamp(self.save(Mapping(sandbox=self.sandbox)))


class OneMappingSet(SetEndpoint):
    @operation("Read a mapping set", Permission.VIEW_SOURCES, query=VersionQuery)
    def get(self, mapping: str) -> MappingSet:
        return _show(_version(mapping, self.query))

    @operation("Add a mapping set's version", Permission.MANAGE_SOURCES, SetBody, headers=IF_MATCH)
    def put(self, mapping: str) -> MappingSet:
        """A flow keeps the version that it names."""
        return _show(self.save(self.claim(Mapping.objects.all(), mapping)))

    @operation("Delete a mapping set", Permission.MANAGE_SOURCES, status=204, headers=IF_MATCH)
    def delete(self, mapping: str) -> None:
        delete_mapping(self.claim(Mapping.objects.all(), mapping), actor=self.actor)


class Rules(SandboxEndpoint):
    @operation("List a mapping set's rules", Permission.VIEW_SOURCES, query=VersionQuery)
    def get(self, mapping: str) -> list[dict[str, str]]:
        return _rules(_version(mapping, self.query))


class OneRule(SandboxEndpoint):
    @operation("Read a mapping set's rule", Permission.VIEW_SOURCES, query=VersionQuery)
    def get(self, mapping: str, rule: str) -> dict[str, str]:
        for each in _rules(_version(mapping, self.query)):
            if each["id"] == rule:
                return each
        raise Refusal(404, "This mapping set has no rule with that id.")
