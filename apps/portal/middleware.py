"""Headers for the portal's pages, and plain words when storage or the database fails."""

import logging
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from django.template.loader import render_to_string

from apps.portal.uploads import NAME_HEADER, StreamedFile
from forebay.engine.errors import Failure
from forebay.engine.lake import storage_errors

logger = logging.getLogger(__name__)


class PortalMiddleware:
    """Goes before the CSRF check, which would otherwise be the first to read an upload."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        if _is_portal(request):
            response.headers["Content-Security-Policy"] = settings.CONTENT_SECURITY_POLICY
            # Pages show rows, which must not outlast a session in the browser's cache.
            response.headers["Cache-Control"] = "no-store"
            if NAME_HEADER in request.headers and response.status_code == 302:
                # The script goes there itself. Following it unseen would use up the messages.
                response.status_code = 204
        return response

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        if NAME_HEADER in request.headers and _is_portal(request):
            request.FILES["file"] = StreamedFile(request)
        is_upload = request.content_type == "multipart/form-data"
        if is_upload and _is_portal(request) and request.user.is_authenticated:
            try:
                request.FILES  # noqa: B018 (spools the upload to disk)
            except OSError as error:
                return self.process_exception(request, error)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not _is_portal(request) or not (cause := _cause(error)):
            return None
        logger.error("A page could not be served", exc_info=error)
        # Rendered without the request, since the database may be what failed.
        return HttpResponse(render_to_string("503.html", {"cause": cause}), status=503)


def _is_portal(request: HttpRequest) -> bool:
    # allauth's pages have no namespace.
    return bool(request.resolver_match and request.resolver_match.namespace in ("portal", ""))


def _cause(error: Exception) -> str:
    if isinstance(error, UnreadablePostError):
        return "The upload was cut short. Send it again."
    if isinstance(error, OperationalError):
        if "full" in str(error) or "No space" in str(error):
            return "The disk that holds Forebay's database is full. Free some space, then retry."
        return "The database is busy or cannot be reached. Try again, or tell the operator."
    if isinstance(error, OSError):
        try:
            with storage_errors():
                raise error
        except Failure as failure:
            return failure.message
    return error.message if isinstance(error, Failure) else ""
