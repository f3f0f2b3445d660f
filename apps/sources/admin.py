from django.contrib import admin

from apps.orgs.admin_bases import InSandbox
from apps.sources import models

admin.site.register([models.Selection, models.Survey, models.Upload], InSandbox)


@admin.register(models.Account)
class AccountAdmin(InSandbox):
    list_display = ["name", "kind", "is_trusted", "created_by"]
    list_filter = ["kind"]
    exclude = ["sealed_secrets"]
