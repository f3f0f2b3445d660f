from typing import Any

from django_filters import CharFilter, ChoiceFilter, FilterSet

from apps.orgs.models import User
from apps.sources.models import Account
from forebay.connectors.registry import kinds


def _sources() -> list[tuple[str, str]]:
    return [(each.kind, each.label) for each in kinds() if each.kind != Account.UPLOAD]


def _creators() -> list[tuple[Any, str]]:
    people = User.objects.filter(pk__in=Account.objects.values("created_by"))
    return sorted(((each.pk, str(each)) for each in people), key=lambda pair: pair[1])


class AccountFilterSet(FilterSet):  # type: ignore[misc]
    search = CharFilter("name", "icontains", label="Search accounts")
    source = ChoiceFilter("kind", label="Source", choices=_sources, empty_label="Any source")
    creator = ChoiceFilter(
        "created_by", label="Added by", choices=_creators, empty_label="Added by anyone"
    )
