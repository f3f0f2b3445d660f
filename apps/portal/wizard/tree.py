"""An account's folders and files, or schemas and tables, as a tree."""

from django.core.exceptions import ValidationError

from apps.portal.base import Context, SandboxView
from apps.sources.accounts import browse
from apps.sources.models import Account


def tree(view: SandboxView, account: Account, chosen: str = "") -> Context:
    """From the folder or search that the page's address names, opened down to `chosen`."""
    folder, search = view.request.GET.get("folder", ""), view.request.GET.get("search", "")
    top = branch(view, account, folder, search.strip(), chosen)
    return {"account": account, "search": search, "folder": folder, "top": top}


def branch(
    view: SandboxView, account: Account, folder: str, search: str = "", chosen: str = ""
) -> Context:
    try:
        listing = browse(account, folder, search, actor=view.actor)
    except ValidationError as error:
        return {"problem": " ".join(error.messages)}
    nodes = []
    is_only_schema = account.is_database and len(listing.entries) == 1
    for entry in listing.entries:
        place = entry.path.removeprefix(listing.folder).rpartition("/")[0]
        node: Context = {"entry": entry, "place": "" if entry.is_folder else place}
        if entry.is_folder and (is_only_schema or chosen.startswith(entry.path)):
            node["branch"] = branch(view, account, entry.path, chosen=chosen)
        nodes.append(node)
    return {"listing": listing, "nodes": nodes}
