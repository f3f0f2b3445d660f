"""What the admin's pages share."""

from typing import Any

from django.contrib import admin
from django.db import models
from django.http import HttpRequest

from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import User


def actor_of(request: HttpRequest) -> Actor:
    assert isinstance(request.user, User)
    return Actor(request.user)


class ReadOnly(admin.ModelAdmin):  # type: ignore[type-arg]
    """For rows that only the services may write, since an edit could corrupt a dataset."""

    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class InSandbox(ReadOnly):
    """A list that can be searched by public id and narrowed to a sandbox."""

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        return [*self.list_display, "sandbox"]

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        return [*self.list_filter, "sandbox__organisation"]

    def get_search_fields(self, request: HttpRequest) -> list[str]:
        names = {field.name for field in self.model._meta.fields}
        return sorted(names & {"public_id", "name", "path", "key"})

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        hidden = self.exclude or ()
        return [field.name for field in self.model._meta.fields if field.name not in hidden]


class Audited(admin.ModelAdmin):  # type: ignore[type-arg]
    """For rows that the operator edits here."""

    def save_model(self, request: HttpRequest, obj: models.Model, form: Any, change: bool) -> None:
        detail = f"Changed {', '.join(form.changed_data)}" if change else ""
        save_change(actor_of(request), obj, detail=detail)

    def delete_model(self, request: HttpRequest, obj: models.Model) -> None:
        log_change(actor_of(request), "Delete", obj)
        obj.delete()

    def delete_queryset(self, request: HttpRequest, queryset: models.QuerySet[Any]) -> None:
        for obj in queryset:
            self.delete_model(request, obj)


class Permanent(Audited):
    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
