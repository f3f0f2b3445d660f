import re
from typing import Any

from django.urls import URLPattern, re_path

from apps.api.views import Endpoint

ARGUMENT = re.compile(r"\{(\w+)(?::([^}]+))?\}")


def route(name: str, path: str, view: type[Endpoint], **attributes: Any) -> URLPattern:
    """With or without a trailing slash. `{a}` is one step of the path, `{a:path}` may hold
    slashes, and `{a:x|y}` is one of those words. `attributes` are set on the view.
    """

    def group(argument: re.Match[str]) -> str:
        pattern = {None: "[^/]+", "path": r"[\s\S]+?"}.get(argument[2], argument[2])
        return f"(?P<{argument[1]}>{pattern})"

    callback = view.as_view(route_name=name, template=path, **attributes)
    return re_path(rf"^{ARGUMENT.sub(group, path[1:])}/?\Z", callback, name=name)
