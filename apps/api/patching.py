"""JSON Patch, merge patches and If-Match."""

import copy
from collections.abc import Mapping
from typing import Any

import jsonpatch
from jsonpointer import JsonPointerException
from rest_framework import serializers
from rest_framework.request import Request

from apps.api.bodies import check_storable
from apps.api.errors import Refusal
from apps.api.fields import Choice, Text, shape
from apps.api.wire import Json

MOST_OPERATIONS = 1000

PatchOperation = shape(
    "PatchOperation",
    {
        "op": Choice(["add", "replace", "remove"]),
        "path": Text(),
        "value": serializers.JSONField(required=False, allow_null=True),
    },
)


def apply_patch(document: Mapping[str, Any], patch: Any, writable: set[str]) -> Json:
    """A patched copy. Keys that the document has and that are not `writable` are refused."""
    steps = PatchOperation.many_init(
        data=patch if isinstance(patch, list) else [patch], max_length=MOST_OPERATIONS
    )
    steps.is_valid(raise_exception=True)
    result = copy.deepcopy(dict(document))
    for index, step in enumerate(steps.validated_data):
        root, _, rest = step["path"].partition("/")
        key = rest.partition("/")[0].replace("~1", "/").replace("~0", "~")
        if root or not key:
            raise Refusal(400, f"[{index}].path: Name a field, as in /name.")
        if key in document and key not in writable:
            raise Refusal(400, f"[{index}].path: {key} cannot be changed.")
        if step["op"] != "remove" and "value" not in step:
            raise Refusal(400, f"[{index}].value: This field is required.")
        try:
            jsonpatch.apply_patch(result, [dict(step)], in_place=True)
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError, ValueError):
            # The library's message would quote the document.
            raise Refusal(400, f"[{index}].path: The resource has no such place.") from None
    check_storable(result)
    return result


def merge(document: Any, changes: Any) -> Any:
    """RFC 7386: objects merge at every depth, and null removes a key."""
    if not isinstance(changes, dict):
        return changes
    merged = dict(document) if isinstance(document, dict) else {}
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


def check_match(request: Request, current: str, *, required: bool) -> None:
    given = request.headers.get("If-Match") or request.query_params.get("if-match")
    if not given:
        if required:
            raise Refusal(400, "If-Match: Send the resource's etag in this header.")
    elif not {"*", current.strip('"')} & {tag.strip(' "') for tag in given.split(",")}:
        raise Refusal(412, "If-Match: The resource has changed. Read it again, then retry.")
