"""The OpenAPI document, from what each operation declares. Only its own view imports this."""

import inspect
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter

from apps.api.downloads import BYTES, JSON_LINES, Download
from apps.api.errors import Error
from apps.api.operations import Body, operation
from apps.api.patching import PatchOperation
from apps.api.routing import ARGUMENT
from apps.api.tokens import Grant, GrantRefusal
from apps.api.urls import DOCUMENTED
from apps.api.views import Endpoint, OrganisationEndpoint, SandboxEndpoint
from apps.api.wire import Json

JSON = "application/json"
_FILE = {"type": "string", "format": "binary"}
_HEADERS = {"client": "x-api-key", "organisation": "x-gw-ims-org-id", "sandbox": "x-sandbox-name"}


@cache
def document() -> Json:
    made: Json = SchemaGenerator(patterns=DOCUMENTED).get_schema(public=True)  # type: ignore[no-untyped-call]
    components = made["components"]
    replies = _reply_schemas()[1]
    assert not replies.keys() & components["schemas"].keys(), "A reply has a request's name."
    components["schemas"] |= replies
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}} | {
        name: {"type": "apiKey", "in": "header", "name": header}
        for name, header in _HEADERS.items()
    }
    return made


def use_templates(endpoints: list[tuple[str, str, str, Any]]) -> list[tuple[str, str, str, Any]]:
    """Names each path as its route does, not as its regular expression would."""
    return [
        (ARGUMENT.sub(r"{\1}", callback.initkwargs["template"]), regex, method, callback)
        for _, regex, method, callback in endpoints
    ]


def _replies(handler: Any) -> tuple[Any, bool]:
    """The type of the JSON that it may give, if any, and whether it may give a download."""
    reply = get_type_hints(handler, include_extras=True)["return"]
    kinds = get_args(reply) if get_origin(reply) in (Union, UnionType) else (reply,)
    data = [each for each in kinds if each not in (Download, NoneType)]
    return tuple(data), Download in kinds


@cache
def _reply_schemas() -> tuple[dict[Any, Json], Json]:
    """All at once, so that msgspec can tell apart shapes that share a name."""
    kinds = [Error, GrantRefusal]
    for pattern in DOCUMENTED:
        view = pattern.callback.cls
        for method in view.http_method_names:
            kinds += _replies(getattr(view, method))[0] if hasattr(view, method) else ()
    schemas, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    return dict(zip(kinds, schemas, strict=True)), components


def _json(*kinds: Any) -> Json:
    schemas = [_reply_schemas()[0][kind] for kind in kinds]
    return {JSON: {"schema": {"anyOf": schemas} if schemas[1:] else schemas[0]}} if kinds else {}


class Schema(AutoSchema):
    view: Endpoint  # type: ignore[override]

    @property
    def handler(self) -> Any:
        return getattr(self.view, self.method.lower())

    @property
    def declared(self) -> operation:
        found: operation = self.handler.operation
        return found

    def get_operation(self, *args: Any, **kwargs: Any) -> Json:
        made = super().get_operation(*args, **kwargs)
        assert made
        kinds, may_download = _replies(self.handler)
        files = {kind: {"schema": _FILE} for kind in (BYTES, JSON_LINES) if may_download}
        content = _json(*kinds) | files
        errors = _json(Error, *([GrantRefusal] if self.declared.body is Body.FORM else []))
        made["responses"] = {
            str(self.declared.status): {"description": "Done."}
            | ({"content": content} if content else {}),
            **({"206": {"description": "The range asked for.", "content": files}} if files else {}),
            "4XX": {"description": "Refused. Nothing has changed.", "content": errors},
            "503": {"description": "Something is out of reach.", "content": _json(Error)},
        }
        return made

    def get_operation_id(self) -> str:
        return f"{self.method.lower()}-{self.view.route_name}"

    def get_summary(self) -> str:
        return self.declared.summary

    def get_description(self) -> str:  # type: ignore[override]
        needs = self.declared.needs
        parts = [inspect.getdoc(self.handler), needs and f"Needs the {needs.label} permission."]
        return "\n\n".join(filter(None, parts))

    def get_tags(self) -> list[str]:
        steps = self.path.split("/")
        return [steps[3] if steps[1] == "data" else steps[1]]

    def get_auth(self) -> list[Any]:
        if not isinstance(self.view, OrganisationEndpoint):
            return [{}]
        names = ["token", *_HEADERS][: 4 if isinstance(self.view, SandboxEndpoint) else 3]
        return [{name: [] for name in names}]

    def get_override_parameters(self) -> list[Any]:
        declared = self.declared
        found: list[Any] = [
            OpenApiParameter(name, str, "path", enum=words.split("|") if "|" in words else None)
            for name, words in ARGUMENT.findall(self.view.template)
        ]
        headers = [*declared.headers, *(["Range"] if _replies(self.handler)[1] else [])]
        found += [OpenApiParameter(name, str, "header") for name in headers]
        shapes = declared.query, declared.listing and declared.listing.parameters
        return [*found, *filter(None, shapes)]

    def get_request_serializer(self) -> Any:
        match body := self.declared.body:
            case Body.PATCH:
                return {JSON: PatchOperation(many=True)}
            case Body.JSON:
                return {JSON: {"type": ["object", "array"]}}
            case Body.BYTES:
                return {BYTES: _FILE}
            case Body.FORM:
                return {"application/x-www-form-urlencoded": Grant}
        return body and {JSON: body}

    def get_response_serializers(self) -> Any:
        return None
