"""What the pages of one dataflow share, and running it."""

from functools import cached_property

from django.http import HttpResponse

from apps.dataflows import selectors
from apps.dataflows.models import Dataflow
from apps.dataflows.runs import start_run, upload_and_run
from apps.orgs.permissions import Permission
from apps.portal.base import Action, Context, SandboxView
from apps.portal.forms import uploaded_file

PUBLISHED = "published"


class DataflowView(SandboxView):
    section = "dataflows"
    # The state that the page is for: one, PUBLISHED for all but drafts, or "" for any.
    state: str = PUBLISHED

    @cached_property
    def dataflow(self) -> Dataflow:
        found = selectors.dataflows()
        if self.state == PUBLISHED:
            found = found.exclude(state=Dataflow.State.DRAFT)
        elif self.state:
            found = found.filter(state=self.state)
        return self.find(found, "dataflow")

    def context(self) -> Context:
        return {"dataflow": self.dataflow}


class RunNow(DataflowView, Action):
    post_needs = (Permission.MANAGE_SOURCES,)

    def perform(self) -> HttpResponse:
        return self.go("run", start_run(self.dataflow, actor=self.actor))

    def back(self) -> HttpResponse:
        return self.go("dataflow", self.dataflow)


class UploadAndRun(RunNow):
    def perform(self) -> HttpResponse:
        name, chunks = uploaded_file(self.request)
        return self.go("run", upload_and_run(self.dataflow, name, chunks, actor=self.actor))
