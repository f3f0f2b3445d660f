from django.contrib import admin

from apps.alerts import models
from apps.orgs.admin_bases import InSandbox, named_by

admin.site.register(models.Subscription, named_by("user", "destination", "dataflow", "dataset"))
admin.site.register(models.RuleSetting, named_by("dataflow"))


@admin.register(models.Destination)
class DestinationAdmin(InSandbox):
    list_display = ["name", "channel", "address"]
    exclude = ["sealed_secrets"]


@admin.register(models.Incident)
class IncidentAdmin(InSandbox):
    list_display = ["__str__", "dataflow", "created_at", "resolved_at", "occurrences"]
    named_by = ("dataflow",)
    list_filter = ["rule"]


@admin.register(models.Delivery)
class DeliveryAdmin(InSandbox):
    list_display = ["title", "channel", "user", "destination", "state", "note", "created_at"]
    list_filter = ["state", "channel"]
    search_fields = ["user__email"]
