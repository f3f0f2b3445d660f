from django.contrib import admin

from apps.monitoring import models
from apps.orgs.admin_bases import InSandbox, named_by

admin.site.register(
    models.DatasetSize, named_by("dataset"), list_display=["hour", "dataset", "rows", "size"]
)
admin.site.register(models.Pulse, named_by("dataflow"))


@admin.register(models.HourlyCount, models.DailyCount)
class CountAdmin(InSandbox):
    list_display = ["hour", "dataset", "dataflow", "received", "ingested", "failed"]
    named_by = ("dataset",)
