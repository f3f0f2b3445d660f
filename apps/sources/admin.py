from django.contrib import admin

from apps.orgs.admin_bases import InSandbox, named_by, service_action
from apps.sources import models
from apps.sources.accounts import check_account

admin.site.register(models.Selection, named_by("account"), list_display=["__str__", "account"])
admin.site.register(models.Upload, InSandbox, list_display=["name", "size", "created_at"])
# What is left out may quote values from rows.
admin.site.register(
    models.Survey, named_by("selection"), exclude=["questions", "near_misses", "notes"]
)


@admin.register(models.Account)
class AccountAdmin(InSandbox):
    list_display = ["name", "kind", "is_trusted", "created_by"]
    list_filter = ["kind"]
    exclude = ["sealed_secrets"]
    actions = [service_action("Test the connection", check_account)]
