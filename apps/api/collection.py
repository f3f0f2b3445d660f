"""Streaming Ingestion. `front` answers before Django, whose middleware would halve the rate."""

import logging
import re
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any, NamedTuple, NotRequired, TypedDict, cast
from urllib.parse import parse_qsl

import msgspec
from django.db import Error, connection
from django.http import HttpResponse, HttpResponseBase

from apps.api.operations import Body, operation
from apps.api.views import Endpoint
from apps.api.wire import Json
from apps.streams.door import Answer, Call, Invalid, receive
from apps.streams.envelopes import MAX_BODY
from apps.streams.routes import Refusal, route_to
from apps.streams.senders import allows_origin
from forebay.engine.errors import Code
from forebay.engine.quarantine import RowError

logger = logging.getLogger(__name__)

Environ = dict[str, Any]
Application = Callable[[Environ, Callable[..., object]], Iterable[bytes]]

RETRY_SECONDS = 2
_PATH = re.compile(r"(?:/data/foundation/import)?/collection/(batch/)?([^/]+)/?")
_NAME = re.compile(r"[0-9a-f-]{36,64}")
_TOKEN = re.compile(r"[!-~]{1,200}")
_READS = ("Idempotency-Key", "x-adobe-flow-id")
_KEYWORDS = {
    Code.REQUIRED: "required",
    Code.TYPE: "type",
    Code.ENUM: "enum",
    Code.PATTERN: "pattern",
    Code.RANGE: "range",
    Code.FORMAT: "format",
    Code.MAPPING: "mapping",
}


class SkippedValidation(TypedDict):
    skipped: bool


class MessageReceipt(TypedDict):
    inletId: str
    xactionId: str
    receivedTimeMs: int
    synchronousValidation: NotRequired[SkippedValidation]


class MessageResponse(TypedDict, total=False):
    xactionId: str
    statusCode: int
    message: str


class BatchReceipt(TypedDict):
    inletId: str
    batchId: str
    receivedTimeMs: int
    responses: list[MessageResponse]


class Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


def front(django: Application) -> Application:
    lines = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}

    def application(environ: Environ, start_response: Callable[..., object]) -> Iterable[bytes]:
        if not (found := _PATH.fullmatch(environ["PATH_INFO"])):
            return django(environ, start_response)
        reply = respond(environ, found[2], batched=bool(found[1]))
        start_response(lines[reply.status], reply.headers)
        return [reply.body]

    return application


def respond(environ: Environ, inlet: str, *, batched: bool) -> Reply:
    method, origin = environ["REQUEST_METHOD"], environ.get("HTTP_ORIGIN", "")
    call = Call(inlet, None, batched, environ.get("HTTP_AUTHORIZATION", ""), origin)
    headers = []
    try:
        if not _NAME.fullmatch(inlet):
            raise Refusal(404, "There is no such inlet.")
        if method == "OPTIONS":
            return _preflight(environ, inlet, origin)
        if method != "POST":
            headers.append(("Allow", "POST, OPTIONS"))
            raise Refusal(405, "An inlet takes only POST.")
        _read(environ, call)
        answer = receive(call)
        status, body = (207, _batch(call, answer)) if batched else (200, _single(call, answer))
    except Exception as error:
        status, body = _failure(error)
    headers.append(("Content-Type", "application/json"))
    if status in (429, 503):
        headers.append(("Retry-After", str(RETRY_SECONDS)))
    elif status == 401:
        headers.append(("WWW-Authenticate", "Bearer"))
    if _TOKEN.fullmatch(request_id := environ.get("HTTP_X_REQUEST_ID", "")):
        headers.append(("x-request-id", request_id))
    if origin and call.route and allows_origin(call.route, origin):
        headers += [*_allowing(origin), ("Access-Control-Expose-Headers", "Retry-After")]
    return Reply(status, headers, msgspec.json.encode(body))


def _read(environ: Environ, call: Call) -> None:
    call.flow_id = environ.get("HTTP_X_ADOBE_FLOW_ID", "").strip()
    call.idempotency_key = environ.get("HTTP_IDEMPOTENCY_KEY", "").strip()
    if query := environ.get("QUERY_STRING"):
        names = ("syncValidation", "synchronousValidation")
        call.validates = any(n in names and v.lower() == "true" for n, v in parse_qsl(query))
    # A body that is sent in chunks states no length.
    stated = str(environ.get("CONTENT_LENGTH") or "")
    length = int(stated) if stated.isdecimal() else None
    try:
        body = environ["wsgi.input"].read(MAX_BODY + 1 if length is None else min(length, MAX_BODY))
    except OSError:
        raise Refusal(400, "The request was cut short. Send it again.") from None
    call.body = body if (length or len(body)) <= MAX_BODY else None


def _single(call: Call, answer: Answer) -> Any:
    assert call.route
    reply: MessageReceipt = {
        "inletId": call.route.inlet_id,
        "xactionId": f"{answer.received_ms}:{answer.nonce}:0",
        "receivedTimeMs": answer.received_ms,
    }
    if not call.validates:
        reply["synchronousValidation"] = {"skipped": True}
    return reply


def _batch(call: Call, answer: Answer) -> Any:
    assert call.route
    own = f"{answer.received_ms}:{answer.nonce}"
    responses: list[MessageResponse] = [{"xactionId": f"{own}:{n}"} for n in range(answer.messages)]
    for index, (status, message) in answer.refused.items():
        responses[index] = {"statusCode": status, "message": message}
    return BatchReceipt(
        inletId=call.route.inlet_id,
        batchId=own,
        receivedTimeMs=answer.received_ms,
        responses=responses,
    )


def _failure(error: Exception) -> tuple[int, Json]:
    if isinstance(error, Refusal):
        status, detail = error.status, error.message
    elif isinstance(error, Error):
        logger.warning("An inlet could not use the database: %s", type(error).__name__)
        connection.close()
        status, detail = 503, "Forebay could not use its database. Send it again."
    else:
        logger.error("An inlet met an unexpected error", exc_info=error)
        status, detail = 500, "Forebay met an unexpected error. The server's log has more."
    body: Json = {
        "type": f"http://ns.adobe.com/aep/errors/FOREBAY-1000-{status}",
        "status": status,
        "title": HTTPStatus(status).phrase,
        "detail": detail,
    }
    if status == 401:
        body |= {"error_code": "401013", "message": detail}
    if isinstance(error, Invalid):
        causes = list(map(_violation, error.errors))
        found = {"pointerToViolation": "#", "message": detail, "causingExceptions": causes}
        body["report"] = {"message": detail, "cause": {"_streamingValidation": [found]}}
    return status, body


def _violation(error: RowError) -> Json:
    steps = error.field.replace("[*]", ".*").split(".") if error.field else []
    pointer = "/".join(["#", *steps])
    inside = ("/items" if step == "*" else f"/properties/{step}" for step in steps)
    return {
        "keyword": _KEYWORDS.get(error.code, "syntax"),
        "pointerToViolation": pointer,
        "schemaLocation": "#" + "".join(inside),
        "message": f"{pointer}: {error.message}",
    }


def _preflight(environ: Environ, inlet: str, origin: str) -> Reply:
    if not origin or not allows_origin(route_to(inlet, verify=True), origin):
        raise Refusal(403, "This inlet does not allow pages of that origin.")
    asked = environ.get("HTTP_ACCESS_CONTROL_REQUEST_HEADERS") or "Content-Type"
    headers = [
        ("Access-Control-Allow-Methods", "POST"),
        ("Access-Control-Allow-Headers", asked),
        ("Access-Control-Max-Age", "600"),
    ]
    return Reply(204, _allowing(origin) + headers, b"")


def _allowing(origin: str) -> list[tuple[str, str]]:
    # sendBeacon always sends credentials. An inlet reads no cookie, so allowing them gives nothing.
    return [
        ("Access-Control-Allow-Origin", origin),
        ("Access-Control-Allow-Credentials", "true"),
        ("Vary", "Origin"),
    ]


class _Collection(Endpoint):
    """The same door behind Django, which puts it in the OpenAPI document."""

    authentication_classes = ()

    def perform(self, declared: operation, method: Callable[[], Any]) -> HttpResponseBase:
        """The door reads the body itself, and makes its own commit."""
        return cast(HttpResponseBase, method())

    def relay(self, inlet: str, *, batched: bool) -> Any:
        environ = self.request.META | {"wsgi.input": self.request._request}
        reply = respond(environ, inlet, batched=batched)
        return HttpResponse(reply.body, status=reply.status, headers=dict(reply.headers))


class Message(_Collection):
    @operation("Stream a message", None, body=Body.JSON, headers=_READS)
    def post(self, inlet: str) -> MessageReceipt:
        """Needs a bearer token unless the inlet is open. `syncValidation=true` checks it first."""
        return cast(MessageReceipt, self.relay(inlet, batched=False))


class Messages(_Collection):
    @operation("Stream a batch", None, body=Body.JSON, status=207, headers=_READS)
    def post(self, inlet: str) -> BatchReceipt:
        """Takes `{"messages": [...]}`, and answers for each in order."""
        return cast(BatchReceipt, self.relay(inlet, batched=True))
