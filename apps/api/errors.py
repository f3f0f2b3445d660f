"""The one shape of an error."""

import logging
from http import HTTPStatus
from typing import Any

from django.core.exceptions import PermissionDenied, SuspiciousOperation, ValidationError
from django.http import Http404
from rest_framework import exceptions
from rest_framework.response import Response

from forebay.engine.errors import Failure

logger = logging.getLogger(__name__)


def handle(error: Exception, context: dict[str, Any]) -> Response:
    status, detail = _explain(error)
    body = {
        "type": f"http://ns.adobe.com/aep/errors/FOREBAY-1000-{status}",
        "status": status,
        "title": HTTPStatus(status).phrase,
        "detail": detail,
    }
    if status == HTTPStatus.UNAUTHORIZED:
        body |= {"error_code": "401013", "message": detail}
        return Response(body, status, headers={"WWW-Authenticate": "Bearer"})
    return Response(body, status)


def _explain(error: Exception) -> tuple[int, str]:
    match error:
        case exceptions.APIException():
            return error.status_code, str(error.detail)
        case ValidationError():
            return 400, " ".join(error.messages)
        case SuspiciousOperation():
            return 400, "The request is too large or malformed."
        case PermissionDenied():
            return 403, str(error)
        case Http404():
            return 404, "There is no such resource in this sandbox."
        case Failure():
            return 503, error.message
    logger.error("An API call met an unexpected error", exc_info=error)
    return 500, "Forebay met an unexpected error. The server's log has more."
