"""API clients."""

from functools import cached_property

from django import forms
from django.conf import settings
from django.http import HttpResponse

from apps.orgs.credentials import add_client, revoke_client, rotate_secret
from apps.orgs.models import ApiClient
from apps.portal.base import Context
from apps.portal.teams.base import MANAGE, VIEW, HolderView, RolesForm, TeamView


def _show_secret(view: TeamView, client: ApiClient, secret: str) -> HttpResponse:
    # In this answer alone: neither the session nor a message ever holds it.
    view.template = "teams/client_secret"
    return view.page(client=client, secret=secret, address=settings.FOREBAY_URL)


class Clients(TeamView):
    get_needs = VIEW
    template, tab = "teams/clients", "clients"

    def context(self) -> Context:
        return self.paged(self.held.clients())


class ClientForm(RolesForm):
    name = forms.CharField(max_length=200, help_text="What will use it, such as Nightly export.")


class NewClient(TeamView):
    get_needs = post_needs = MANAGE
    template, tab = "teams/client_new", "clients"

    @cached_property
    def form(self) -> ClientForm:
        return ClientForm(self.data, self.held)

    def context(self) -> Context:
        return {"form": self.form}

    def submit(self) -> HttpResponse:
        if self.form.is_valid():
            name, roles = self.form.cleaned_data["name"], self.form.chosen()
            with self.form.reporting():
                made = add_client(self.sandbox.organisation, name, roles, actor=self.actor)
                return _show_secret(self, *made)
        return self.page()


class ClientPage(HolderView):
    template, tab = "teams/client", "clients"

    @cached_property
    def holder(self) -> ApiClient:
        return self.find(self.held.clients(), "client")

    def submit(self) -> HttpResponse:
        client, asked = self.holder, self.request.POST.get("do")
        if asked == "rotate":
            return _show_secret(self, client, rotate_secret(client, actor=self.actor))
        if asked == "revoke":
            revoke_client(client, actor=self.actor)
            return self.done(f"{client} is revoked. Its tokens have stopped.")
        return self.save_roles()
