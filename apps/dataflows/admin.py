from django.contrib import admin

from apps.dataflows import models
from apps.orgs.admin_bases import InSandbox

admin.site.register(
    [
        models.Mapping,
        models.MappingVersion,
        models.Target,
        models.Attempt,
        models.RunBatch,
        models.DryRun,
        models.Cursor,
        models.Schedule,
    ],
    InSandbox,
)


@admin.register(models.Dataflow)
class DataflowAdmin(InSandbox):
    list_display = ["name", "state", "selection", "target"]
    list_filter = ["state"]


@admin.register(models.Run)
class RunAdmin(InSandbox):
    list_display = [
        "public_id",
        "dataflow",
        "status",
        "received",
        "ingested",
        "failed",
        "created_at",
    ]
    list_filter = ["status"]

    def view_on_site(self, run: models.Run) -> str:
        return run.portal_path


@admin.register(models.LedgerEntry)
class LedgerEntryAdmin(InSandbox):
    list_display = ["path", "version", "dataflow"]
