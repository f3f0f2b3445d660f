"""Identity descriptors."""

import re
from typing import TypedDict

from django.db.models import QuerySet
from rest_framework.fields import BooleanField

from apps.api.envelopes import RegistryPage, registry_page
from apps.api.errors import Refusal
from apps.api.fields import Choice, Integer, Text, shape
from apps.api.operations import operation
from apps.api.paging import WHOLE, Listing
from apps.api.properties import Property, boolean, whole
from apps.api.views import SandboxEndpoint
from apps.api.wire import millis
from apps.api.xdm import SchemaReference, modifiers
from apps.datasets import schemas
from apps.datasets.models import IdentityField
from apps.orgs.permissions import Permission

VIEW, MANAGE = Permission.VIEW_SCHEMAS, Permission.MANAGE_SCHEMAS
IDENTITY = "xdm:descriptorIdentity"

DescriptorBody = shape(
    "DescriptorBody",
    {
        "@type": Choice([IDENTITY]),
        "xdm:sourceSchema": SchemaReference(),
        "xdm:sourceVersion": Integer(1, 1, required=False),
        "xdm:sourceProperty": Text(help_text="Such as /personalEmail/address."),
        "xdm:namespace": Text(100, trim_whitespace=True),
        "xdm:property": Choice(["xdm:code"], required=False),
        "xdm:isPrimary": BooleanField(default=False),
    },
)
Descriptor = TypedDict(
    "Descriptor",
    {
        "@id": str,
        "@type": str,
        "xdm:sourceSchema": str,
        "xdm:sourceVersion": int,
        "xdm:sourceProperty": str,
        "xdm:namespace": str,
        "xdm:property": str,
        "xdm:isPrimary": bool,
        "meta:containerId": str,
        "imsOrg": str,
        "created": int,
        "updated": int,
    },
)
DescriptorId = TypedDict("DescriptorId", {"@id": str})

_TEXTS = ("@id", "@type", "xdm:sourceSchema", "xdm:sourceProperty")
LISTING = Listing(
    WHOLE,
    {
        **{name: Property(name) for name in _TEXTS},
        "xdm:namespace": Property("xdm:namespace", any_case=True),
        "xdm:isPrimary": Property("xdm:isPrimary", boolean),
        **{name: Property(name, whole, sortable=True) for name in ("created", "updated")},
    },
    "-created",
)


def show_descriptor(identity: IdentityField) -> Descriptor:
    steps = (step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", identity.path))
    return {
        "@id": identity.public_id,
        "@type": IDENTITY,
        "xdm:sourceSchema": identity.schema.reference,
        "xdm:sourceVersion": 1,
        "xdm:sourceProperty": "".join("/" + s.replace("~", "~0").replace("/", "~1") for s in steps),
        "xdm:namespace": identity.namespace,
        "xdm:property": "xdm:code",
        "xdm:isPrimary": identity.is_primary,
        "meta:containerId": "tenant",
        "imsOrg": identity.schema.sandbox.organisation.public_id,
        "created": millis(identity.created_at),
        "updated": millis(identity.updated_at),
    }


def _rows() -> QuerySet[IdentityField]:
    rows = IdentityField.objects.select_related("schema__sandbox__organisation")
    return rows.defer("schema__definition", "schema__document").order_by("-pk")


class DescriptorEndpoint(SandboxEndpoint):
    wire_names = {"path": "xdm:sourceProperty", "is_union": "xdm:isPrimary"}

    def save(self, identity: IdentityField) -> None:
        steps = self.body["xdm:sourceProperty"].removeprefix("/").split("/")
        names = (step.replace("~1", "/").replace("~0", "~") for step in steps)
        identity.path = ".".join(name.replace(".", "\\.") for name in names)
        identity.namespace = self.body["xdm:namespace"]
        identity.is_primary = self.body["xdm:isPrimary"]
        schemas.save_identity(identity, actor=self.actor)


class Descriptors(DescriptorEndpoint):
    @operation("List descriptors", VIEW, listing=LISTING)
    def get(self) -> RegistryPage[Descriptor | str] | dict[str, list[Descriptor | str]]:
        """Grouped by type, unless Accept is `application/vnd.adobe.xdm-v2+json`. `-id` and
        `-link` give ids and paths.
        """
        page, asked = (
            self.page([show_descriptor(each) for each in _rows()]),
            modifiers(self.request),
        )
        prefix = "/tenant/descriptors/" if "link" in asked else ""
        items: list[Descriptor | str] = [
            prefix + each["@id"] if asked & {"id", "link"} else each for each in page.rows
        ]
        if "v2" in asked:
            return registry_page(page, items)
        return {IDENTITY: items} if items else {}

    @operation("Mark a field as an identity", MANAGE, body=DescriptorBody, status=201)
    def post(self) -> Descriptor:
        identity = IdentityField(sandbox=self.sandbox, schema=self.body["xdm:sourceSchema"])
        self.save(identity)
        return show_descriptor(identity)


class OneDescriptor(DescriptorEndpoint):
    @operation("Read a descriptor", VIEW)
    def get(self, descriptor: str) -> Descriptor:
        return show_descriptor(_rows().get(public_id=descriptor))

    @operation("Replace a descriptor", MANAGE, body=DescriptorBody, status=201)
    def put(self, descriptor: str) -> DescriptorId:
        identity = _rows().get(public_id=descriptor)
        if self.body["xdm:sourceSchema"] != identity.schema:
            raise Refusal(400, "xdm:sourceSchema: A descriptor stays with its schema.")
        self.save(identity)
        return {"@id": identity.public_id}

    @operation("Delete a descriptor", MANAGE, status=204)
    def delete(self, descriptor: str) -> None:
        schemas.remove_identity(_rows().get(public_id=descriptor), actor=self.actor)
