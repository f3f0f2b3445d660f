"""The catalog of sources, and the list of accounts."""

from django.db.models import Count, QuerySet

from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission
from apps.portal.base import Context, SandboxView, Tab, path_to
from apps.portal.lists import ListView
from apps.sources.filtersets import AccountFilterSet
from apps.sources.models import Account
from forebay.connectors.base import Connector
from forebay.connectors.registry import kinds


def accounts() -> QuerySet[Account]:
    return Account.objects.exclude(kind=Account.UPLOAD).order_by("name", "pk")


def sources_for(actor: Actor) -> list[type[Connector]]:
    """Those that this person may use."""
    return [each for each in kinds() if actor.is_operator or not each.is_operator_only]


class Sources(SandboxView):
    get_needs = (Permission.VIEW_SOURCES,)
    template = section = "sources"

    def context(self) -> Context:
        pages = (("Catalog", "sources"), ("Accounts", "accounts"))
        tabs = [Tab(label, path_to(self.sandbox, name)) for label, name in pages]
        return super().context() | {"tabs": tabs}


class Accounts(Sources, ListView):
    template = "accounts"
    filterset_class = AccountFilterSet

    def listed(self) -> QuerySet[Account]:
        counted = accounts().annotate(dataflow_count=Count("selections__dataflows"))
        return counted.select_related("created_by")
