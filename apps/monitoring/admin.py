from django.contrib import admin

from apps.monitoring.models import HourlyCount
from apps.orgs.admin_bases import InSandbox


@admin.register(HourlyCount)
class HourlyCountAdmin(InSandbox):
    list_display = ["hour", "dataset", "dataflow", "received", "ingested", "failed"]
