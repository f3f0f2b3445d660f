from functools import partial
from typing import Any, ClassVar

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from apps.jobs.models import Job, Worker
from apps.orgs import models
from apps.orgs.addresses import record_address
from apps.orgs.admin_bases import Audited, Permanent, ReadOnly, actor_of, service_action
from apps.orgs.credentials import create_sign_in_link, revoke_client
from apps.orgs.invitations import reissue, revoke_invitation
from apps.orgs.members import access_changed, member_removed
from apps.orgs.permissions import Permission
from apps.orgs.services import clear_second_factor, create_organisation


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


class SandboxForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean(self) -> None:
        given = {name: self.cleaned_data.get(name) for name in ("organisation", "name")}
        if all(given.values()) and models.Sandbox.objects.filter(**given).exists():
            self.add_error("name", "There is already a sandbox with this name.")
        super().clean()


class InOrganisation(Audited):
    list_filter = ["organisation"]
    named_by: tuple[str, ...] = ("organisation",)
    # Read-only once the row exists.
    readonly_fields: ClassVar[tuple[str, ...]] = ("organisation",)


class Granting(InOrganisation):
    """A change here may take someone's access away, and with it their alerts."""

    form = OwnOrganisationForm

    def get_form(self, request: HttpRequest, obj: Any = None, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, *args, **kwargs)
        for name in {"roles", "sandboxes"} & set(form.base_fields):
            field: Any = form.base_fields[name]
            choices = field.queryset.select_related("organisation")
            field.queryset = choices.filter(organisation=obj.organisation) if obj else choices
        return form

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        access_changed.publish(form.instance.organisation)

    @transaction.atomic
    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        super().delete_model(request, obj)
        access_changed.publish(obj.organisation)


@admin.register(models.Organisation)
class OrganisationAdmin(Permanent):
    list_display = ["name", "slug", "public_id", "created_at"]
    search_fields = ["name", "slug", "public_id"]
    readonly_fields = ("slug", "public_id", "external_id")

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            super().save_model(request, obj, form, change)
        else:
            create_organisation(obj, actor=actor_of(request))


@admin.register(models.Sandbox)
class SandboxAdmin(InOrganisation, Permanent):
    form = SandboxForm
    list_display = ["name", "title", "type", "organisation"]
    list_filter = ["type", "organisation"]
    search_fields = ["name", "title", "public_id", "organisation__name"]
    readonly_fields = ("organisation", "name", "type", "public_id")

    def view_on_site(self, sandbox: models.Sandbox) -> str:
        """Where it can be reset or deleted."""
        return f"{sandbox.portal_path}sandboxes/"


@admin.register(models.Role)
class RoleAdmin(Granting):
    form = RoleForm
    list_display = ["name", "organisation", "preset", "all_sandboxes"]
    search_fields = ["name"]


@admin.register(models.Membership)
class MembershipAdmin(Granting):
    list_display = ["__str__", "user", "organisation"]
    search_fields = ["user__email", "user__name"]
    named_by = ("organisation", "user")
    readonly_fields = named_by

    @transaction.atomic
    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        member_removed.publish(obj)
        super().delete_model(request, obj)


@admin.register(models.ApiClient)
class ApiClientAdmin(ReadOnly):
    list_display = ["name", "public_id", "organisation", "is_active"]
    list_filter = ["is_active", "organisation"]
    search_fields = ["name", "public_id"]
    exclude = ["secret_hash"]
    actions = [service_action("Revoke", revoke_client)]


@admin.register(models.Invitation)
class InvitationAdmin(ReadOnly):
    list_display = [
        "email",
        "organisation",
        "invited_by",
        "invited_by_client",
        "delivery",
        "expires_at",
    ]
    list_filter = ["delivery", "organisation"]
    search_fields = ["email"]
    exclude = ["secret_hash"]
    actions = [
        service_action("Send again", partial(reissue, by_email=True)),
        service_action("Revoke", revoke_invitation),
    ]


@admin.register(models.User)
class UserAdmin(Permanent):
    list_display = [
        *("__str__", "name", "is_active", "is_superuser"),
        *("address_confirmed", "two_factor", "last_login"),
    ]
    list_filter = ["is_active", "is_superuser", "memberships__organisation"]
    exclude = ["password", "last_login"]
    search_fields = ["email", "name"]
    actions = ["make_sign_in_links", service_action("Turn off two-factor", clear_second_factor)]

    def get_queryset(self, request: HttpRequest) -> QuerySet[models.User]:
        own = {"user": OuterRef("pk")}
        confirmed = EmailAddress.objects.filter(**own, email=OuterRef("email"), verified=True)
        second = Authenticator.objects.filter(**own)
        users: QuerySet[models.User] = super().get_queryset(request)
        return users.annotate(is_confirmed=Exists(confirmed), has_second_factor=Exists(second))

    @admin.display(boolean=True)
    def address_confirmed(self, user: Any) -> bool:
        return bool(user.is_confirmed)

    @admin.display(boolean=True, description="Two-factor")
    def two_factor(self, user: Any) -> bool:
        return bool(user.has_second_factor)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if not change:
            obj.set_unusable_password()
        super().save_model(request, obj, form, change)
        if "email" in form.changed_data:
            record_address(obj)
        if change and {"is_active", "is_superuser"} & set(form.changed_data):
            # An operator may have subscribed in any of them.
            for organisation in models.Organisation.objects.all():
                access_changed.publish(organisation)

    @admin.action(description="Make a one-time sign-in link")
    def make_sign_in_links(self, request: HttpRequest, users: QuerySet[models.User]) -> None:
        for user in users:
            link = create_sign_in_link(user, actor=actor_of(request))
            self.message_user(request, format_html("For {}: <code>{}</code>", user, link))


@admin.register(models.AccessToken)
class AccessTokenAdmin(ReadOnly):
    list_display = ["__str__", "client", "expires_at"]
    exclude = ["secret_hash"]


@admin.register(models.SignInLink)
class SignInLinkAdmin(AccessTokenAdmin):
    list_display = ["__str__", "user", "expires_at"]


@admin.register(models.Throttle)
class ThrottleAdmin(ReadOnly):
    list_display = ["cache_key", "expires"]
    exclude = ["value"]


@admin.register(models.AuditEntry)
class AuditEntryAdmin(ReadOnly):
    list_display = [
        *("at", "actor", "action", "asset_type", "asset_name"),
        *("organisation", "sandbox_name"),
    ]
    list_filter = ["at", "action", "asset_type", "organisation"]
    search_fields = ["actor", "asset_name", "asset_id", "detail"]


# The jobs app comes before this one, so it cannot use these bases itself.
@admin.register(Job)
class JobAdmin(ReadOnly):
    list_display = ["__str__", "state", "attempts", "due_at", "worker", "error"]
    list_filter = ["state", "kind"]
    search_fields = ["kind", "worker", "error"]
    exclude = ["lease", "mark"]


@admin.register(Worker)
class WorkerAdmin(ReadOnly):
    list_display = ["name", "seen_at"]
