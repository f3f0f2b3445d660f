from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from apps.jobs.models import Job, Worker
from apps.orgs import models
from apps.orgs.admin_bases import Audited, InSandbox, Permanent, ReadOnly, actor_of
from apps.orgs.credentials import create_sign_in_link
from apps.orgs.permissions import Permission
from apps.orgs.services import create_organisation


class OwnOrganisationForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean(self) -> None:
        organisation = self.cleaned_data.get("organisation") or getattr(
            self.instance, "organisation", None
        )
        for name in ("roles", "sandboxes"):
            if any(each.organisation != organisation for each in self.cleaned_data.get(name, ())):
                self.add_error(name, f"Choose only {name} of this organisation.")
        super().clean()


class RoleForm(OwnOrganisationForm):
    permissions = forms.MultipleChoiceField(
        choices=Permission.choices, required=False, widget=forms.CheckboxSelectMultiple
    )


class InOrganisation(Audited):
    form = OwnOrganisationForm
    list_filter = ["organisation"]
    # What cannot change once the row exists.
    fixed: tuple[str, ...] = ("organisation",)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return self.fixed if obj else ()


@admin.register(models.Organisation)
class OrganisationAdmin(Permanent):
    list_display = ["name", "slug", "public_id", "created_at"]
    search_fields = ["name", "slug", "public_id"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("slug", "public_id", "external_id") if obj else ()

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            super().save_model(request, obj, form, change)
        else:
            create_organisation(obj, actor=actor_of(request))


@admin.register(models.Sandbox)
class SandboxAdmin(InOrganisation, Permanent):
    list_display = ["name", "title", "type", "organisation"]
    search_fields = ["name", "title", "public_id"]
    fixed = ("organisation", "name", "type", "public_id")


@admin.register(models.Role)
class RoleAdmin(InOrganisation):
    form = RoleForm
    list_display = ["name", "organisation", "preset", "all_sandboxes"]
    search_fields = ["name"]


@admin.register(models.Membership)
class MembershipAdmin(InOrganisation):
    list_display = ["user", "organisation"]
    search_fields = ["user__email"]
    fixed = ("organisation", "user")


@admin.register(models.ApiClient)
class ApiClientAdmin(InOrganisation, Permanent):
    list_display = ["name", "public_id", "organisation", "is_active"]
    search_fields = ["name", "public_id"]
    fixed = ("organisation", "public_id")

    def has_add_permission(self, request: HttpRequest) -> bool:
        # `forebay client create` makes them, since it can show the secret.
        return False


@admin.register(models.User)
class UserAdmin(Permanent):
    list_display = ["__str__", "name", "is_active", "is_superuser", "last_login"]
    fields = ["email", "name", "is_active", "is_superuser"]
    search_fields = ["email", "name"]
    actions = ["make_sign_in_links"]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if not change:
            obj.set_unusable_password()
        super().save_model(request, obj, form, change)

    @admin.action(description="Make a one-time sign-in link")
    def make_sign_in_links(self, request: HttpRequest, users: QuerySet[models.User]) -> None:
        for user in users:
            link = create_sign_in_link(user, actor=actor_of(request))
            self.message_user(request, format_html("For {}: <code>{}</code>", user, link))


@admin.register(models.AccessToken, models.SignInLink)
class TicketAdmin(ReadOnly):
    list_display = ["__str__", "expires_at"]
    exclude = ["secret_hash"]


@admin.register(models.AuditEntry)
class AuditEntryAdmin(InSandbox):
    list_display = ["at", "actor", "action", "asset_type", "asset_name"]
    list_filter = ["action", "asset_type"]


# The jobs app comes before this one, so it cannot use these bases itself.
@admin.register(Job)
class JobAdmin(ReadOnly):
    list_display = ["__str__", "state", "attempts", "due_at", "error"]
    list_filter = ["state", "kind"]
    exclude = ["lease"]


@admin.register(Worker)
class WorkerAdmin(ReadOnly):
    list_display = ["name", "seen_at"]
