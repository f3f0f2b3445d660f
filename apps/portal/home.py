"""A sandbox's first page: is my data arriving?"""

from datetime import timedelta

from django.db.models import F, Sum

from apps.alerts.models import Incident
from apps.dataflows import selectors
from apps.dataflows.models import Dataflow
from apps.datasets.replays import count_rows, open_files
from apps.monitoring.selectors import totals
from apps.portal.base import ANY_MEMBER, Context, SandboxView
from apps.portal.sources import S3, accounts

WEEK = timedelta(days=7)


class Home(SandboxView):
    get_needs = ANY_MEMBER
    template = section = "home"

    def context(self) -> Context:
        incidents = Incident.objects.filter(resolved_at=None).select_related("dataflow", "run")
        dataflow = "batch__run_link__run__dataflow"
        open_by_dataflow = (
            open_files()
            .filter(batch__run_link__isnull=False)
            .values(flow_id=F(f"{dataflow}__public_id"), name=F(f"{dataflow}__name"))
            .annotate(total=Sum("rows"))
        )
        return {
            "open_rows": count_rows(open_files()),
            "open_by_dataflow": open_by_dataflow.order_by("-total", "name")[:20],
            "is_empty": not Dataflow.objects.exclude(state=Dataflow.State.DRAFT).exists(),
            "has_drafts": Dataflow.objects.filter(state=Dataflow.State.DRAFT).exists(),
            "accounts": accounts().filter(kind=S3),
            "totals": totals(WEEK),
            "rows": selectors.runs()[:10],
            "incidents": incidents.order_by("-updated_at")[:20],
        }
