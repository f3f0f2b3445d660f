from functools import cached_property
from typing import ClassVar

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.dataflows.models import Dataflow
from apps.datasets.models import Dataset, Schema
from apps.orgs.models import Sandbox
from apps.orgs.permissions import Permission
from apps.orgs.sandboxes import create_sandbox, delete_sandbox, reset_sandbox
from apps.portal.base import Context, path_to
from apps.portal.forms import Form
from apps.portal.teams.base import TeamView
from apps.sources.models import Account


class SandboxForm(Form):
    name = forms.CharField(
        max_length=256, help_text="Lower-case letters, digits and hyphens. It cannot be changed."
    )
    title = forms.CharField(max_length=200, required=False, help_text="Optional.")
    type = forms.ChoiceField(
        choices=Sandbox.Type.choices, initial=Sandbox.Type.DEVELOPMENT, widget=forms.RadioSelect
    )


class Sandboxes(TeamView):
    get_needs, post_needs = (Permission.VIEW_SANDBOXES,), (Permission.MANAGE_SANDBOXES,)
    template, tab = "teams/sandboxes", "sandboxes"

    @cached_property
    def form(self) -> SandboxForm:
        return SandboxForm(self.data)

    def context(self) -> Context:
        rows = [
            (
                each,
                Permission.RESET_SANDBOX in self.held.within(each),
                Permission.MANAGE_SANDBOXES in self.held.within(each) and not each.is_default,
            )
            for each in self.held.sandboxes(Permission.VIEW_SANDBOXES)
        ]
        may_create = Permission.MANAGE_SANDBOXES in self.held.everywhere
        return {"rows": rows, "form": self.form, "may_create": may_create}

    def submit(self) -> HttpResponse:
        if self.form.is_valid():
            with self.form.reporting():
                given = self.form.cleaned_data
                made = create_sandbox(self.sandbox.organisation, **given, actor=self.actor)
                return self.go("sandboxes", saying=f"The sandbox {made.name} is ready.")
        return self.page()


class ConfirmForm(Form):
    confirmation = forms.CharField(
        widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "none"})
    )


class Erasing(TeamView):
    """Acts on the sandbox in the address, which the frame shows too."""

    template, tab = "teams/sandbox_erase", "sandboxes"
    verb: ClassVar[str]

    @cached_property
    def form(self) -> ConfirmForm:
        form = ConfirmForm(self.data)
        form.fields["confirmation"].label = f"Type {self.sandbox.name} to confirm"
        return form

    def edited(self) -> object:
        # A form sent twice must not erase what has been put in since the first time.
        return self.sandbox.public_id

    def context(self) -> Context:
        kinds = (Dataset, Dataflow, Schema, Account)
        counts = [(kind.objects.count(), kind._meta.verbose_name) for kind in kinds]
        return {"form": self.form, "verb": self.verb, "counts": counts}

    def erase(self, confirmation: str) -> HttpResponse:
        raise NotImplementedError

    def submit(self) -> HttpResponse:
        if self.form.is_valid():
            if stale := self.refuse_stale():
                return stale
            with self.form.reporting():
                return self.erase(self.form.cleaned_data["confirmation"])
        return self.page()


class ResetSandbox(Erasing):
    get_needs = post_needs = (Permission.RESET_SANDBOX,)
    verb = "Reset"

    def erase(self, confirmation: str) -> HttpResponse:
        reset_sandbox(self.sandbox, confirmation=confirmation, actor=self.actor)
        return self.go("sandboxes", saying=f"The sandbox {self.sandbox.name} is reset, and empty.")


class DeleteSandbox(Erasing):
    get_needs = post_needs = (Permission.MANAGE_SANDBOXES,)
    verb = "Delete"

    def erase(self, confirmation: str) -> HttpResponse:
        delete_sandbox(self.sandbox, confirmation=confirmation, actor=self.actor)
        messages.success(self.request, f"The sandbox {self.sandbox.name} is deleted.")
        others = self.held.sandboxes(Permission.VIEW_SANDBOXES)
        return redirect(path_to(others[0], "sandboxes") if others else "/")
