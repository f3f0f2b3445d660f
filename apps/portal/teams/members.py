"""Members and invitations."""

from functools import cached_property

from allauth.mfa.models import Authenticator
from django import forms
from django.conf import settings
from django.db.models import Exists, OuterRef
from django.http import HttpResponse

from apps.alerts.cleanup import dataflows_without_subscriber
from apps.orgs.invitations import invite, reissue, revoke_invitation
from apps.orgs.members import remove_member
from apps.orgs.models import Invitation, Membership
from apps.orgs.permissions import Permission
from apps.portal.base import Context
from apps.portal.teams.base import MANAGE, VIEW, HolderView, RolesForm, TeamView


class Members(TeamView):
    get_needs = VIEW
    template, tab = "teams/members", "team"

    def context(self) -> Context:
        second = Authenticator.objects.filter(user=OuterRef("user"), type=Authenticator.Type.TOTP)
        unwatched = dataflows_without_subscriber().order_by("name")
        return self.paged(self.held.members().annotate(has_second_factor=Exists(second))) | {
            "invitations": self.held.invitations(),
            "unwatched": list(unwatched[:6]) if self.may(Permission.VIEW_SOURCES) else [],
        }


class Member(HolderView):
    template, tab = "teams/member", "team"

    @cached_property
    def holder(self) -> Membership:
        return self.find(self.held.members(), "member")

    def submit(self) -> HttpResponse:
        if self.request.POST.get("do") != "remove":
            return self.save_roles()
        remove_member(self.holder, actor=self.actor)
        return self.done(f"{self.holder.user} is removed. Their access and alerts have ended.")


class InviteForm(RolesForm):
    email = forms.EmailField(max_length=254, help_text="They will sign in with it.")


class InvitationView(TeamView):
    get_needs = post_needs = MANAGE
    tab = "team"

    def issued(self, invitation: Invitation, link: str) -> HttpResponse:
        if not link:
            return self.done(f"An invitation is on its way to {invitation}.")
        # In this answer alone: neither the session nor a message ever holds it.
        self.template = "teams/invitation_link"
        return self.page(invitation=invitation, link=link)


class Invite(InvitationView):
    template = "teams/invite"

    @cached_property
    def form(self) -> InviteForm:
        return InviteForm(self.data, self.held)

    def context(self) -> Context:
        return {"form": self.form, "can_email": settings.FOREBAY_SENDS_EMAIL}

    def submit(self) -> HttpResponse:
        if self.form.is_valid():
            with self.form.reporting():
                invitation, link = invite(
                    self.sandbox.organisation,
                    self.form.cleaned_data["email"],
                    self.form.chosen(),
                    by_email=self.request.POST.get("by") == "email",
                    actor=self.actor,
                )
                return self.issued(invitation, link)
        return self.page()


class InvitationPage(InvitationView):
    template = "teams/invitation"

    @cached_property
    def invitation(self) -> Invitation:
        return self.find(self.held.invitations(), "invitation")

    def context(self) -> Context:
        return {
            "invitation": self.invitation,
            "may_manage": self.held.may_manage(self.invitation.roles.all()),
            "can_email": settings.FOREBAY_SENDS_EMAIL,
        }

    def submit(self) -> HttpResponse:
        invitation, asked = self.invitation, self.request.POST.get("do")
        if asked == "revoke":
            revoke_invitation(invitation, actor=self.actor)
            return self.done(f"The invitation to {invitation} is revoked.")
        if asked in ("email", "link"):
            link = reissue(invitation, by_email=asked == "email", actor=self.actor)
            return self.issued(invitation, link)
        return self.page()
