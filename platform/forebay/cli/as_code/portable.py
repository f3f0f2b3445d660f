"""Names for what differs between sandboxes: ids, the tenant's namespace, roots and secrets."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from apps.alerts.models import Destination
from apps.datasets.models import FieldGroup
from apps.datasets.models.schemas import tenant_id
from apps.orgs.models import Sandbox
from apps.sources.accounts import connect
from apps.sources.models import Account, Selection
from forebay.cli.as_code.mistakes import Place
from forebay.cli.as_code.shapes import GROUP_SECTIONS
from forebay.connectors.wildcards import escape

TENANT = "_{tenant}"


class Names:
    """Translates from a sandbox's own names to the file's or, `inward`, the other way."""

    def __init__(
        self, sandbox: Sandbox, groups: Iterable[FieldGroup], *, inward: bool = False
    ) -> None:
        own = f"_{tenant_id(sandbox.organisation)}"
        self.old, self.new = (TENANT, own) if inward else (own, TENANT)
        pairs = ((each.reference, f"{GROUP_SECTIONS[each.kind]}/{each.slug}") for each in groups)
        self.references = dict((b, a) if inward else (a, b) for a, b in pairs)

    def path(self, path: str) -> str:
        return re.sub(rf"(?<![^./]){re.escape(self.old)}(?![^./\[])", self.new, path)

    def definition(
        self, node: Any, seen: Callable[[Place, str], None] = lambda *_: None, place: Place = ()
    ) -> Any:
        """`seen` is given the place and address of each `$ref`."""
        if isinstance(node, list):
            return [self.definition(each, seen, (*place, n)) for n, each in enumerate(node)]
        if isinstance(node, dict):
            return {
                self._field(key): self.definition(each, seen, (*place, key))
                for key, each in node.items()
            }
        keyword = next((step for step in reversed(place) if isinstance(step, str)), "")
        if not isinstance(node, str):
            return node
        if keyword in ("$ref", "meta:intendedToExtend"):
            address, mark, pointer = node.partition("#")
            if keyword == "$ref":
                seen(place, address)
            return self.references.get(address, address) + mark + self.path(pointer)
        return self._field(node) if keyword == "required" else node

    def _field(self, name: str) -> str:
        return self.new if name == self.old else name


def relative_path(selection: Selection) -> str:
    """From its account's root, so that it holds where the account has another bucket or folder."""
    account, path = selection.account, selection.path
    # Only the server could say where a home folder is.
    if account.kind == "sftp" and not account.settings.get("folder", "").startswith("/"):
        return path
    root = connect(account).root.rstrip("/")
    root = root if selection.is_table else escape(root)
    if path.rstrip("/") == root:
        return "."
    return path.removeprefix(f"{root}/") if not path.startswith(f"{root}//") else path


def whole_path(account: Account, path: str) -> str:
    if path.startswith("/"):
        return path
    root = connect(account).root
    return root if path == "." else f"{root.rstrip('/')}/{path}"


def destinations_by_name() -> dict[str, Destination]:
    """A name that repeats gets a number."""
    found: dict[str, Destination] = {}
    rows = list(Destination.objects.order_by("pk"))
    taken = {each.name for each in rows}
    for each in rows:
        name, number = each.name, 1
        while name in found or (number > 1 and name in taken):
            number += 1
            name = f"{each.name[:240]} ({number})"
        found[name] = each
    return dict(sorted(found.items()))


# A file cannot choose these names, or it could have any variable sent to a host of its choice.
def secret_variable(slug: str, setting: str) -> str:
    return f"FOREBAY_ACCOUNT_{slug}_{setting}".upper()


def url_variable(name: str) -> str:
    return "_".join(["FOREBAY_DESTINATION", *re.findall("[A-Z0-9]+", name.upper()), "URL"])
