"""The one shape of an error."""

import logging
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict

from django.core.exceptions import (
    NON_FIELD_ERRORS,
    ObjectDoesNotExist,
    PermissionDenied,
    SuspiciousOperation,
    ValidationError,
)
from django.db import IntegrityError, OperationalError
from django.db.models import ProtectedError, RestrictedError
from django.http import Http404, UnreadablePostError
from rest_framework import exceptions
from rest_framework.response import Response

from forebay.engine.errors import DefinitionError, Failure, LoadError

logger = logging.getLogger(__name__)

# The codes that make a service's ValidationError a 409.
_CONFLICTS = {"conflict", "unique", "unique_together"}
_MOST_FAULTS = 20


class TenantInfo(TypedDict):
    sandboxName: str
    sandboxId: str
    imsOrgId: str


class ErrorReport(TypedDict):
    tenantInfo: TenantInfo


class Error(TypedDict):
    type: str
    status: int
    title: str
    detail: str
    report: NotRequired[ErrorReport]
    error_code: NotRequired[str]
    message: NotRequired[str]


class Refusal(exceptions.APIException):
    """Any status. `code` is for the few errors whose number AEP documents."""

    def __init__(
        self, status: int, detail: str, *, code: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(detail)
        self.status_code, self.code, self.headers = status, code, headers or {}


def handle(error: Exception, context: dict[str, Any]) -> Response:
    view = context["view"]
    status, detail = _explain(error, view.wire_names)
    code, headers = (error.code, {**error.headers}) if isinstance(error, Refusal) else ("", {})
    body: Error = {
        "type": f"http://ns.adobe.com/aep/errors/{code or 'FOREBAY-1000'}-{status}",
        "status": status,
        "title": HTTPStatus(status).phrase,
        "detail": detail,
    }
    if sandbox := getattr(view, "sandbox", None):
        tenant: TenantInfo = {
            "sandboxName": sandbox.name,
            "sandboxId": sandbox.public_id,
            "imsOrgId": sandbox.organisation.public_id,
        }
        body["report"] = {"tenantInfo": tenant}
    if status == HTTPStatus.UNAUTHORIZED:
        body["error_code"], body["message"] = "401013", detail
        headers["WWW-Authenticate"] = "Bearer"
    return Response(body, status, headers=headers)


def _explain(error: Exception, wire_names: Mapping[str, str]) -> tuple[int, str]:
    match error:
        case exceptions.APIException():
            return error.status_code, _describe(error.detail)
        case ValidationError():
            found: dict[str, list[ValidationError]] = error.update_error_dict({})
            codes = {each.code for errors in found.values() for each in errors}
            faults = {
                wire_names.get(name, name): [text for each in errors for text in each.messages]
                for name, errors in found.items()
            }
            return 409 if codes <= _CONFLICTS else 400, _describe(faults)
        case SuspiciousOperation() | UnreadablePostError():
            return 400, "The request is malformed or was cut short."
        case PermissionDenied():
            return 403, str(error)
        case Http404() | ObjectDoesNotExist():
            return 404, "There is no such resource in this sandbox."
        case ProtectedError() | RestrictedError():
            return 409, "Something still refers to this resource. Delete that first."
        case DefinitionError():
            return 400, str(error)
        case LoadError() if error.code.endswith("-400"):
            return 400, error.message
        case Failure():
            return 503, error.message
    logger.error("An API call met an unexpected error", exc_info=error)
    if isinstance(error, IntegrityError):
        return 409, "This clashes with another change. Read the resource again, then retry."
    if isinstance(error, OperationalError):
        return 503, "The database is busy or cannot be reached. Try again."
    return 500, "Forebay met an unexpected error. The server's log has more."


def _describe(detail: Any) -> str:
    return " ".join(list(_faults(detail, ""))[:_MOST_FAULTS])


def _faults(detail: Any, path: str) -> Iterator[str]:
    """Each message after its field, as in `mappings[2].source: This field is required.`"""
    if isinstance(detail, dict):
        for key, inner in detail.items():
            step = f"[{key}]" if isinstance(key, int) else f".{key}"
            is_whole = key in (NON_FIELD_ERRORS, "non_field_errors")
            yield from _faults(inner, path if is_whole else path + step)
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            yield from _faults(inner, path if isinstance(inner, str) else f"{path}[{index}]")
    else:
        yield f"{path.removeprefix('.')}: {detail}" if path else str(detail)
