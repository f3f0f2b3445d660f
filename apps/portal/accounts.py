"""Adding, testing, changing and deleting an account."""

import re
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse

from apps.dataflows import selectors
from apps.orgs.permissions import Permission
from apps.portal.base import Action, Context, SandboxView, path_to
from apps.portal.confirming import Confirm
from apps.portal.forms import Form
from apps.portal.sources import accounts, sources_for
from apps.sources.accounts import (
    IN_USE,
    check_account,
    create_account,
    delete_account,
    update_account,
)
from apps.sources.models import Account
from apps.streams.inlets import inlet_url, remove_inlet_secret, rotate_inlet_secret, settings_of
from forebay.connectors.base import Setting
from forebay.connectors.registry import connector_class

OPERATOR_CHOICE = "server"
SHOWN_DATAFLOWS = 10


class SecretArea(forms.Textarea):
    def format_value(self, value: Any) -> None:
        return None


class AccountForm(Form):
    """Made from a connector's settings. The service decides which are required."""

    name = forms.CharField(label="Account name", max_length=200)

    def __init__(self, data: Any, account: Account, *, is_operator: bool) -> None:
        declared = connector_class(account.kind).settings
        defaults = {setting.name: setting.default for setting in declared}
        super().__init__(data, initial={**defaults, **account.settings, "name": account.name})
        self.conditions = {each.name: "=".join(each.when) for each in declared if each.when}
        for setting in declared:
            self.fields[setting.name] = _field(setting, account, is_operator)
        if account.kind == Account.HTTP:
            # Forebay makes the secret, and shows it once.
            del self.fields["secret"]
            self.fields["name"].label = "Inlet name"
        # Certificates, which few accounts need.
        self.rare = [each.name for each in declared if each.is_multiline and not each.required]

    @property
    def shows_rare(self) -> bool:
        return any(self[name].value() or self[name].errors for name in self.rare)

    @property
    def offered_host_key(self) -> str:
        found = re.search(r"SHA256:[A-Za-z0-9+/]{43}", " ".join(map(str, self.non_field_errors())))
        return found[0] if found and "host_key" in self.fields else ""


def _field(setting: Setting, account: Account, is_operator: bool) -> forms.Field:
    options: dict[str, Any] = {"label": setting.label, "help_text": setting.help}
    if setting.choices:
        may_use_server = is_operator or account.settings.get(setting.name) == OPERATOR_CHOICE
        choices = [each for each in setting.choices if may_use_server or each[0] != OPERATOR_CHOICE]
        return forms.ChoiceField(choices=choices, **options)
    attrs: dict[str, Any] = {"autocomplete": "off", "spellcheck": "false"}
    if setting.secret:
        # A secret is never sent back, so the browser keeps what was typed through a failed test.
        attrs |= {"autocomplete": "new-password", "hx-preserve": "true"}
        if setting.name in account.open_secrets():
            attrs["placeholder"] = "Leave blank to keep it"
    widget: forms.Widget = (forms.PasswordInput if setting.secret else forms.TextInput)(attrs)
    if setting.is_multiline:
        attrs |= {"rows": 4, "class": "font-monospace", "autocomplete": "off"}
        widget = (SecretArea if setting.secret else forms.Textarea)(attrs)
    return forms.CharField(required=False, strip=False, widget=widget, **options)


class AccountView(SandboxView):
    section = "sources"

    @cached_property
    def account(self) -> Account:
        return self.find(accounts(), "account")

    def show_new_secret(self, inlet: Account, way_on: str) -> HttpResponse:
        # In this answer alone: neither the session nor a message ever holds it.
        secret, self.template = rotate_inlet_secret(inlet, actor=self.actor), "streams/secret"
        return self.page(account=inlet, secret=secret, address=inlet_url(inlet), way_on=way_on)

    def advise(self, advice: list[str]) -> None:
        for text in advice:
            messages.warning(self.request, text)


class EditAccount(AccountView):
    get_needs = post_needs = (Permission.MANAGE_SOURCES,)
    template = "account"

    @cached_property
    def form(self) -> AccountForm:
        data = self.request.POST.copy() if self.request.method == "POST" else None
        if data and data.get("trust"):
            data["host_key"] = self.request.POST.get("trust", "")
        return AccountForm(data, self.account, is_operator=self.actor.is_operator)

    def edited(self) -> object:
        return self.account.revision

    def context(self) -> Context:
        using = selectors.dataflows().filter(selection__account=self.account.pk or 0)
        is_inlet = self.account.kind == Account.HTTP
        return {
            "is_inlet": is_inlet,
            "address": is_inlet and self.account.pk and inlet_url(self.account),
            "has_secret": is_inlet and bool(self.account.open_secrets()),
            "account": self.account,
            "form": self.form,
            "dataflows": using[:SHOWN_DATAFLOWS],
            "dataflow_count": using.count(),
        }

    def submit(self) -> HttpResponse:
        if self.account.pk and (stale := self.refuse_stale()):
            return stale
        if self.form.is_valid():
            values = dict(self.form.cleaned_data)
            with self.form.reporting():
                return self._saved(self.save(values.pop("name"), values))
        return self.page()

    def save(self, name: str, values: dict[str, str]) -> Account:
        # A copy, so that a refused change does not show as made.
        update_account(changed := copy(self.account), name, values, actor=self.actor)
        return changed

    def _saved(self, account: Account) -> HttpResponse:
        goes_on = not self.account.pk and self.may(Permission.MANAGE_DATASETS)
        route = "browse" if goes_on else "account"
        is_inlet = account.kind == Account.HTTP
        if is_inlet and not self.account.pk and not settings_of(account).is_open:
            return self.show_new_secret(account, route)
        saying = "The inlet is saved." if is_inlet else "The account works and is saved."
        response = self.go(route, account, saying=saying)
        with suppress(ValidationError):
            self.advise(check_account(account, actor=self.actor))
        if "HX-Request" in self.request.headers:
            return HttpResponse(headers={"HX-Redirect": response["Location"]})
        return response


class AddAccount(EditAccount):
    @cached_property
    def account(self) -> Account:
        kind = self.request.POST.get("source") or self.request.GET.get("source", "s3")
        if kind == Account.UPLOAD or kind not in (each.kind for each in sources_for(self.actor)):
            raise Http404
        return Account(sandbox=self.sandbox, kind=kind)

    def save(self, name: str, values: dict[str, str]) -> Account:
        return create_account(self.sandbox, self.account.kind, name, values, actor=self.actor)


class CheckAccount(AccountView, Action):
    post_needs = (Permission.MANAGE_SOURCES,)

    def perform(self) -> HttpResponse:
        advice = check_account(self.account, actor=self.actor)
        messages.success(self.request, f"{self.account} works.")
        self.advise(advice)
        return self.back()

    def back(self) -> HttpResponse:
        return self.go("account", self.account)


class ChangeSecret(CheckAccount):
    def perform(self) -> HttpResponse:
        if "remove" not in self.request.POST:
            return self.show_new_secret(self.account, "account")
        remove_inlet_secret(self.account, actor=self.actor)
        return self.go("account", self.account, saying="The shared secret no longer works.")


class DeleteAccount(AccountView, Confirm):
    get_needs = post_needs = (Permission.MANAGE_SOURCES,)

    def question(self) -> str:
        return f"Delete {self.account}?"

    def consequence(self) -> str:
        return "Its saved credentials are erased. Nothing changes at the source."

    def refusal(self) -> str:
        return IN_USE * self.account.selections.filter(dataflows__isnull=False).exists()

    def way_back(self) -> str:
        return path_to(self.sandbox, "account", self.account)

    def perform(self) -> HttpResponse:
        delete_account(self.account, actor=self.actor)
        return self.go("accounts", saying="The account is deleted.")
