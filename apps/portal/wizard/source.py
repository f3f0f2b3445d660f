"""The first step, before there is a draft: an account's file or folder, or an upload."""

from django.core.exceptions import ValidationError
from django.http import HttpResponse

from apps.dataflows.drafts import draft_from_path, draft_from_upload
from apps.dataflows.models import Dataflow
from apps.dataflows.services import delete_draft
from apps.orgs.permissions import Permission
from apps.portal.base import Action, Context, SandboxView
from apps.portal.dataflows import DataflowView
from apps.portal.forms import uploaded_file
from apps.portal.sources import S3, AccountView, accounts
from apps.portal.wizard.steps import BUILDS, progress
from apps.sources.accounts import browse
from apps.sources.models import Account


def browser(view: SandboxView, account: Account, start: str = "") -> Context:
    """The folder or search that the page's address names."""
    folder, search = view.request.GET.get("folder", start), view.request.GET.get("search", "")
    context = {"account": account, "search": search}
    try:
        listing = browse(account, folder, search.strip(), actor=view.actor)
    except ValidationError as error:
        return context | {"browse_problem": " ".join(error.messages)}
    parent = listing.folder.rstrip("/").rpartition("/")[0] + "/"
    entries = [(entry, entry.path.removeprefix(listing.folder)) for entry in listing.entries]
    has_parent = listing.folder != listing.root
    return context | {"listing": listing, "entries": entries, "parent": has_parent and parent}


class ChooseSource(Action):
    get_needs = post_needs = BUILDS
    template, section = "wizard/source", "dataflows"

    def context(self) -> Context:
        return progress("source") | {"accounts": accounts().filter(kind=S3)}

    def perform(self) -> HttpResponse:
        name, chunks = uploaded_file(self.request)
        return self.go(
            "draft-data", draft_from_upload(self.sandbox, name, chunks, actor=self.actor)
        )

    def back(self) -> HttpResponse:
        return self.go("new-dataflow")


class Browse(AccountView, Action):
    get_needs = post_needs = BUILDS
    template, section = "wizard/browse", "dataflows"

    def context(self) -> Context:
        return progress("data") | browser(self, self.account)

    def perform(self) -> HttpResponse:
        path = self.request.POST.get("path", "")
        return self.go("draft-data", draft_from_path(self.account, path, actor=self.actor))

    def back(self) -> HttpResponse:
        return self.go("browse", self.account)


class Discard(DataflowView):
    post_needs = (Permission.MANAGE_SOURCES,)
    state = Dataflow.State.DRAFT

    def submit(self) -> HttpResponse:
        delete_draft(self.dataflow, actor=self.actor)
        return self.go("dataflows", saying="The draft is discarded.")
