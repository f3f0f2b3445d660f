"""The steps before there is a draft: an upload, or an account's file, folder or table."""

from django.core.exceptions import ValidationError
from django.http import HttpResponse

from apps.dataflows.drafts import draft_from_path, draft_from_upload
from apps.dataflows.services import delete_draft
from apps.orgs.permissions import Permission
from apps.portal.accounts import AccountView
from apps.portal.base import Action, Context
from apps.portal.dataflows import DataflowView
from apps.portal.forms import uploaded_file
from apps.portal.wizard.sample import SampleForm
from apps.portal.wizard.steps import BUILDS, UNSCHEDULED, progress
from apps.portal.wizard.tree import branch, tree
from apps.sources.models import Account
from apps.streams.drafts import draft_from_inlet, listen_for_sample


class ChooseSource(Action):
    get_needs = post_needs = BUILDS
    template, section = "wizard/source", "dataflows"

    def context(self) -> Context:
        return progress("source")

    def perform(self) -> HttpResponse:
        name, chunks = uploaded_file(self.request)
        return self.go(
            "draft-data", draft_from_upload(self.sandbox, name, chunks, actor=self.actor)
        )

    def back(self) -> HttpResponse:
        return self.go("new-dataflow")


class BrowsingView(AccountView):
    get_needs = post_needs = BUILDS
    section = "dataflows"

    @property
    def ticked(self) -> Context:
        """The tables that were ticked, and what was answered for them. It holds no row values."""
        return dict(self.request.session.get(f"tables-{self.account.pk}", {}))

    def keep_ticked(self, answers: Context) -> None:
        self.request.session[f"tables-{self.account.pk}"] = answers


class Browse(BrowsingView, Action):
    template = "wizard/browse"

    def show(self) -> HttpResponse:
        if self.account.kind == Account.HTTP:
            return self._ask_for_sample(SampleForm())
        asked = self.request.GET
        ticks = self.account.is_database and "one" not in asked
        shown = {"account": self.account, "ticks": ticks and self.may(Permission.MANAGE_SCHEMAS)}
        if folder := asked.get("branch"):
            self.template = "wizard/branch"
            return self.page(**shown, branch=branch(self, self.account, folder))
        ticked = self.ticked.get("tables", [])
        found = tree(self, self.account, next(iter(ticked), ""))
        return self.page(**progress("data") | found | shown, ticked=ticked)

    def _ask_for_sample(self, form: SampleForm) -> HttpResponse:
        self.template = "wizard/inlet"
        return self.page(**progress("data", UNSCHEDULED), account=self.account, sample_form=form)

    def _begin_stream(self) -> HttpResponse:
        if "listen" in self.request.POST:
            listen_for_sample(
                draft := draft_from_inlet(self.account, actor=self.actor), actor=self.actor
            )
            return self.go("draft-data", draft)
        if (form := SampleForm(self.request.POST)).is_valid():
            with form.reporting():
                sample = form.cleaned_data["sample"]
                return self.go(
                    "draft-data", draft_from_inlet(self.account, sample, actor=self.actor)
                )
        return self._ask_for_sample(form)

    def perform(self) -> HttpResponse:
        if self.account.kind == Account.HTTP:
            return self._begin_stream()
        posted = self.request.POST
        paths = sorted(set(posted.getlist("tables")))
        if "path" in posted:
            paths = [posted["path"] or posted.get("typed", "")]
        if not any(paths):
            wanted = "at least one table" if self.account.is_database else "a file or a folder"
            raise ValidationError(f"Choose {wanted}.")
        if len(paths) > 1:
            self.keep_ticked(self.ticked | {"tables": paths})
            return self.go("browse-tables", self.account)
        return self.go("draft-data", draft_from_path(self.account, paths[0], actor=self.actor))

    def back(self) -> HttpResponse:
        return self.go("browse", self.account)


class Discard(DataflowView, Action):
    post_needs = (Permission.MANAGE_SOURCES,)
    state = ""

    def perform(self) -> HttpResponse:
        delete_draft(self.dataflow, actor=self.actor)
        return self.go("dataflows", saying="The draft is discarded.")

    def back(self) -> HttpResponse:
        return self.go("dataflow", self.dataflow)
