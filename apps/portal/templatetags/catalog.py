from typing import Any

from django import template
from django.db.models import Count, F, Window
from django.db.models.functions import RowNumber

from apps.orgs.actors import Actor
from apps.portal.sources import accounts, sources_for
from apps.sources.models import Account

register = template.Library()

SHOWN_ACCOUNTS = 4
_SYMBOLS = {"s3": "bucket", "sftp": "server", "local": "folder", "upload": "upload", "http": "plug"}
_OTHER_NAMES = {
    "s3": "aws minio",
    "upload": "csv excel xlsx json parquet",
    "sftp": "ssh",
    "http": "inlet webhook xdm events",
}


@register.simple_tag(takes_context=True)
def catalog(context: template.Context) -> dict[str, Any]:
    """The sources that work for this person and match the page's address, with their accounts."""
    request, may = context["request"], context["may"]
    search, category = request.GET.get("search", ""), request.GET.get("category", "")
    uploads = may["MANAGE_SOURCES"] and may["MANAGE_DATASETS"]
    sources = [
        each for each in sources_for(Actor(request.user)) if uploads or each.kind != Account.UPLOAD
    ]
    sources.sort(key=lambda each: each.kind != Account.UPLOAD)
    kind = F("kind")
    known = list(
        accounts()
        .annotate(place=Window(RowNumber(), kind, "-created_at"), total=Window(Count("pk"), kind))
        .filter(place__lte=SHOWN_ACCOUNTS)
    )
    cards = []
    for source in sources:
        words = (source.kind, source.label, source.category, source.description)
        text = " ".join((*words, _OTHER_NAMES.get(source.kind, ""))).casefold()
        is_sought = all(word in text for word in search.casefold().split())
        if is_sought and category in ("", source.category):
            own = [each for each in known if each.kind == source.kind]
            cards.append(
                {
                    name: getattr(source, name)
                    for name in ("kind", "label", "category", "description")
                }
                | {"symbol": _SYMBOLS.get(source.kind, "database"), "accounts": own}
            )
    categories = list(dict.fromkeys(each.category for each in sources))
    return {"cards": cards, "categories": categories, "search": search, "category": category}
