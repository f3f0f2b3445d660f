"""Sources and their accounts."""

from functools import cached_property
from typing import Any

from django import forms
from django.db.models import Count, QuerySet
from django.http import HttpResponse

from apps.orgs.permissions import Permission
from apps.portal.base import Action, Context, SandboxView
from apps.portal.forms import Form
from apps.sources.accounts import check_account, create_account, update_account
from apps.sources.models import Account
from forebay.connectors.base import Setting
from forebay.connectors.registry import connector_class

S3 = "s3"
OPERATOR_CHOICE = "server"


def accounts() -> QuerySet[Account]:
    return Account.objects.exclude(kind=Account.UPLOAD).order_by("name", "pk")


class AccountForm(Form):
    """Made from a connector's settings. The service decides which are required."""

    name = forms.CharField(label="Account name", max_length=200)

    def __init__(self, data: Any, account: Account, *, is_operator: bool) -> None:
        super().__init__(data, initial={**account.settings, "name": account.name})
        self.conditions = {}
        for setting in connector_class(account.kind).settings:
            self.fields[setting.name] = _field(setting, account, is_operator)
            if setting.secret and data and data.get(setting.name):
                self.fields[setting.name].widget.attrs["placeholder"] = "Enter it again"
            if setting.when:
                self.conditions[setting.name] = "=".join(setting.when)


def _field(setting: Setting, account: Account, is_operator: bool) -> forms.Field:
    options: dict[str, Any] = {"label": setting.label, "help_text": setting.help}
    if setting.choices:
        may_use_server = is_operator or account.settings.get(setting.name) == OPERATOR_CHOICE
        choices = [each for each in setting.choices if may_use_server or each[0] != OPERATOR_CHOICE]
        return forms.ChoiceField(choices=choices, **options)
    widget: forms.Widget = forms.TextInput({"autocomplete": "off", "spellcheck": "false"})
    if setting.secret:
        hint = "Leave blank to keep it" if account.pk and setting.required else ""
        widget = forms.PasswordInput({"autocomplete": "new-password", "placeholder": hint})
    return forms.CharField(required=False, widget=widget, **options)


class Sources(SandboxView):
    get_needs = (Permission.VIEW_SOURCES,)
    template = section = "sources"

    def context(self) -> Context:
        listed = accounts().annotate(dataflow_count=Count("selections__dataflows"))
        return self.paged(listed.select_related("created_by"))


class AccountView(SandboxView):
    section = "sources"

    @cached_property
    def account(self) -> Account:
        return self.find(accounts(), "account")


class EditAccount(AccountView):
    get_needs = post_needs = (Permission.MANAGE_SOURCES,)
    template = "account"

    @cached_property
    def form(self) -> AccountForm:
        data = self.request.POST if self.request.method == "POST" else None
        return AccountForm(data, self.account, is_operator=self.actor.is_operator)

    def context(self) -> Context:
        return {"account": self.account, "form": self.form}

    def submit(self) -> HttpResponse:
        if self.form.is_valid():
            values = dict(self.form.cleaned_data)
            with self.form.reporting():
                return self.save(values.pop("name"), values)
        return self.page()

    def save(self, name: str, values: dict[str, str]) -> HttpResponse:
        update_account(self.account, name, values, actor=self.actor)
        return self.go("sources", saying="The account works and is saved.")


class AddAccount(EditAccount):
    @cached_property
    def account(self) -> Account:
        return Account(sandbox=self.sandbox, kind=S3)

    def save(self, name: str, values: dict[str, str]) -> HttpResponse:
        account = create_account(self.sandbox, self.account.kind, name, values, actor=self.actor)
        following = ("browse", account) if self.may(Permission.MANAGE_DATASETS) else ("sources",)
        return self.go(*following, saying="The account works and is saved.")


class CheckAccount(AccountView, Action):
    post_needs = (Permission.MANAGE_SOURCES,)

    def perform(self) -> HttpResponse:
        check_account(self.account, actor=self.actor)
        return self.go("sources", saying=f"{self.account} works.")

    def back(self) -> HttpResponse:
        return self.go("sources")
