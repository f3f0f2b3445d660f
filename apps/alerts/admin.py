from django.contrib import admin

from apps.alerts import models
from apps.orgs.admin_bases import InSandbox

admin.site.register([models.Subscription, models.Threshold], InSandbox)


@admin.register(models.Incident)
class IncidentAdmin(InSandbox):
    list_display = ["__str__", "created_at", "resolved_at", "occurrences"]
    list_filter = ["rule"]


@admin.register(models.Delivery)
class DeliveryAdmin(InSandbox):
    list_display = ["__str__", "user", "state", "note", "created_at"]
    list_filter = ["state"]
