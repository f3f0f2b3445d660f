"""A source connection's `path` or `tableName`, to and from a selection's path."""

from apps.api.errors import Refusal
from apps.api.wire import Json
from apps.orgs.actors import Actor
from apps.sources.accounts import browse
from apps.sources.models import Account
from apps.sources.selections import select
from forebay.connectors.tables import split_path
from forebay.connectors.wildcards import is_pattern


def table_name(path: str) -> str:
    return ".".join(split_path(path))


def find_table(account: Account, name: str, field: str, actor: Actor) -> str:
    """From `schema.table`, a table's name alone, or `/schema/table` for names with dots."""
    if name.startswith("/"):
        return select(account, name, actor=actor).path
    paths = [entry.path for entry in browse(account, search=name, actor=actor).entries]
    found = [path for path in paths if table_name(path) == name]
    found = found or [path for path in paths if split_path(path)[1] == name]
    if not found:
        raise Refusal(400, f"{field}: There is no such table, or the user may not read it.")
    if len(found) > 1:
        raise Refusal(400, f"{field}: Several tables fit. Use one of {', '.join(found[:10])}.")
    return found[0]


def rooted(path: str) -> str:
    return path if path.startswith("/") else f"/{path}"


def find_files(account: Account, params: Json, actor: Actor) -> str:
    """As in AEP, a folder's subfolders count only if `recursive` is set."""
    path, kind = rooted(params["path"]), params.get("type")
    if kind == "folder" and not is_pattern(path.rpartition("/")[2]):
        path = path.removesuffix("/") + "/"
    path, is_deep = select(account, path, actor=actor).path, params.get("recursive", False)
    if path.endswith("/"):
        if kind == "file":
            raise Refusal(400, "params.type: That path is a folder.")
        return path if is_deep else f"{path}*"
    folder, _, name = path.rpartition("/")
    return f"{folder}/**/{name}" if is_deep and is_pattern(name) and "**" not in path else path


def show_files(path: str) -> Json:
    """What `find_files` would turn into this path."""
    if path.endswith("/"):
        return {"path": path, "type": "folder", "recursive": True}
    folder, _, name = path.rpartition("/")
    is_deep = folder.endswith("/**") and is_pattern(name) and "**" not in folder[:-2] + name
    if is_deep:
        return {"path": f"{folder[:-2]}{name}", "type": "folder", "recursive": True}
    if name == "*":
        return {"path": f"{folder}/", "type": "folder", "recursive": False}
    return {"path": path, "type": "folder" if is_pattern(name) else "file", "recursive": False}
