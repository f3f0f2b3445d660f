"""Invitations. These calls are Forebay's own."""

from typing import NotRequired, TypedDict, cast

from rest_framework.fields import BooleanField, EmailField

from apps.api.envelopes import FlowPage, Items, flow_page
from apps.api.fields import shape
from apps.api.operations import operation
from apps.api.paging import FLOW, Listing
from apps.api.properties import Property
from apps.api.team import MANAGE, VIEW, TeamEndpoint, held_roles, role_ids
from apps.api.wire import millis
from apps.orgs import invitations, models


def _by_email() -> BooleanField:
    return BooleanField(default=False, help_text="Otherwise the reply has a link to pass on.")


NewInvitation = shape(
    "NewInvitation",
    {"email": EmailField(max_length=254), "roleIds": role_ids(), "sendEmail": _by_email()},
)
Reissue = shape("InvitationReissue", {"sendEmail": _by_email()})
LISTING = Listing(
    FLOW,
    {"id": Property("public_id"), "email": Property("email", sortable=True, any_case=True)},
    "email",
)


class Invitation(TypedDict):
    id: str
    email: str
    roleIds: list[str]
    invitedBy: str
    delivery: str
    note: str
    expiresAt: int


class IssuedInvitation(Invitation):
    link: NotRequired[str]


def _show(invitation: models.Invitation) -> Invitation:
    return {
        "id": invitation.public_id,
        "email": invitation.email,
        "roleIds": held_roles(invitation),
        "invitedBy": invitation.sender,
        "delivery": str(invitation.delivery),
        "note": invitation.note,
        "expiresAt": millis(invitation.expires_at),
    }


def _issued(invitation: models.Invitation, link: str) -> IssuedInvitation:
    issued = cast(IssuedInvitation, _show(invitation))
    if link:
        issued["link"] = link
    return issued


class Invitations(TeamEndpoint):
    @operation("List invitations", VIEW, listing=LISTING)
    def get(self) -> FlowPage[Invitation]:
        page = self.page(self.held.invitations())
        return flow_page(page, list(map(_show, page.rows)))

    @operation("Invite someone", MANAGE, body=NewInvitation, status=201)
    def post(self) -> IssuedInvitation:
        """A link is shown only now. It ends if this client is revoked or gets a new secret."""
        email, roles, by_email = (self.body[key] for key in ("email", "roleIds", "sendEmail"))
        invitation, link = invitations.invite(
            self.organisation, email, set(roles), by_email=by_email, actor=self.actor
        )
        return _issued(invitation, link)


class OneInvitation(TeamEndpoint):
    @operation("Read an invitation", VIEW)
    def get(self, invitation: str) -> Items[Invitation]:
        return {"items": [_show(self.held.invitations().get(public_id=invitation))]}

    @operation("Revoke an invitation", MANAGE, status=204)
    def delete(self, invitation: str) -> None:
        found = self.held.invitations().get(public_id=invitation)
        invitations.revoke_invitation(found, actor=self.actor)


class Link(TeamEndpoint):
    @operation("Replace an invitation's link", MANAGE, body=Reissue)
    def post(self, invitation: str) -> IssuedInvitation:
        """The earlier link ends, and the week starts again."""
        found = self.held.invitations().get(public_id=invitation)
        link = invitations.reissue(found, by_email=self.body["sendEmail"], actor=self.actor)
        return _issued(found, link)
