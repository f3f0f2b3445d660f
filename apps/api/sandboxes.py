"""Sandbox management."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from django.db import transaction
from rest_framework.fields import BooleanField

from apps.api.envelopes import Links, PageSize, offset_links, page_size
from apps.api.fields import Choice, Text, shape
from apps.api.operations import operation
from apps.api.paging import SANDBOXES, Listing
from apps.api.views import OrganisationEndpoint
from apps.orgs import models, sandboxes
from apps.orgs.permissions import Permission
from apps.orgs.selectors import sandbox_changes

State = Literal["active", "deleted"]
LISTING = Listing(SANDBOXES)
_DATE = "%Y-%m-%d %H:%M:%S"

NewSandbox = shape(
    "NewSandbox",
    {"name": Text(256), "title": Text(200), "type": Choice(models.Sandbox.Type.values)},
)
SandboxTitle = shape("SandboxTitle", {"title": Text(200)})
SandboxReset = shape("SandboxReset", {"action": Choice(["reset"])})
# AEP's way to ask whether a reset would be allowed. Ignoring it would erase the sandbox.
Rehearsal = shape("Rehearsal", {"validationOnly": BooleanField(default=False)})


class Sandbox(TypedDict):
    id: str
    name: str
    title: str
    state: State
    type: str
    region: str
    isDefault: bool
    etag: int
    createdDate: str
    lastModifiedDate: str
    createdBy: str
    modifiedBy: str


class SandboxPage(TypedDict):
    sandboxes: list[Sandbox]
    _page: PageSize
    _links: Links


class SandboxType(TypedDict):
    id: str
    title: str


class SandboxTypeList(TypedDict):
    sandboxTypes: list[SandboxType]


def show(rows: Sequence[models.Sandbox], state: State = "active") -> list[Sandbox]:
    changes = sandbox_changes(rows)
    shown: list[Sandbox] = []
    for sandbox in rows:
        history = changes.get(sandbox.pk) or [(sandbox.created_at, "Forebay")]
        shown.append(
            {
                "id": sandbox.public_id,
                "name": sandbox.name,
                "title": sandbox.title,
                "state": state,
                "type": sandbox.type,
                "region": "local",
                "isDefault": sandbox.is_default,
                "etag": len(history),
                "createdDate": sandbox.created_at.strftime(_DATE),
                "lastModifiedDate": history[-1][0].strftime(_DATE),
                "createdBy": history[0][1],
                "modifiedBy": history[-1][1],
            }
        )
    return shown


class _Lists(OrganisationEndpoint):
    def listed(self, rows: list[models.Sandbox]) -> SandboxPage:
        page = self.page(rows)
        return {
            "sandboxes": show(page.rows),
            "_page": page_size(page),
            "_links": offset_links(page),
        }


class OwnSandboxes(_Lists):
    @operation("List the sandboxes that this client may use", None, listing=LISTING)
    def get(self) -> SandboxPage:
        return self.listed(list(self.actor.sandboxes()))


class Sandboxes(_Lists):
    @operation("List sandboxes", Permission.VIEW_SANDBOXES, listing=LISTING)
    def get(self) -> SandboxPage:
        return self.listed(self.held.sandboxes(Permission.VIEW_SANDBOXES))

    @operation("Create a sandbox", Permission.MANAGE_SANDBOXES, body=NewSandbox, status=202)
    def post(self) -> Sandbox:
        return show([sandboxes.create_sandbox(self.organisation, **self.body, actor=self.actor)])[0]


class OneSandbox(OrganisationEndpoint):
    @operation("Read a sandbox", None)
    def get(self, name: str) -> Sandbox:
        return show([self.sandbox_named(name)])[0]

    @operation("Change a sandbox's title", Permission.MANAGE_SANDBOXES, body=SandboxTitle)
    def patch(self, name: str) -> Sandbox:
        sandbox = self.sandbox_named(name)
        sandboxes.retitle_sandbox(sandbox, self.body["title"], actor=self.actor)
        return show([sandbox])[0]

    @operation(
        "Reset a sandbox", Permission.RESET_SANDBOX, body=SandboxReset, query=Rehearsal, status=202
    )
    def put(self, name: str) -> Sandbox:
        """It is empty at once, and has a new id. Its old contents are erased in the background."""
        sandbox = self.sandbox_named(name)
        before = show([sandbox])[0]
        fresh = sandboxes.reset_sandbox(sandbox, confirmation=name, actor=self.actor)
        return self._outcome(before, show([fresh])[0])

    @operation("Delete a sandbox", Permission.MANAGE_SANDBOXES, query=Rehearsal, status=202)
    def delete(self, name: str) -> Sandbox:
        sandbox = self.sandbox_named(name)
        before = show([sandbox])[0]
        sandboxes.delete_sandbox(sandbox, confirmation=name, actor=self.actor)
        return self._outcome(before, show([sandbox], "deleted")[0])

    def _outcome(self, before: Sandbox, after: Sandbox) -> Sandbox:
        if not self.query["validationOnly"]:
            return after
        transaction.set_rollback(True)
        return before


class SandboxTypes(OrganisationEndpoint):
    @operation("List the types of sandbox", None)
    def get(self) -> SandboxTypeList:
        kinds = models.Sandbox.Type
        return {"sandboxTypes": [{"id": each.value, "title": each.label} for each in kinds]}
