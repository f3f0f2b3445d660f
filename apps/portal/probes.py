"""What a load balancer and Prometheus ask. They call by address, so no host is checked."""

import hmac
from collections.abc import Callable

from django.conf import settings
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse

from apps.jobs.services import worker_is_alive

View = Callable[[HttpRequest], HttpResponse]


def probes(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        probe = _PROBES.get(request.path_info.rstrip("/"))
        if not probe or request.method not in ("GET", "HEAD"):
            return get_response(request)
        response = probe(request)
        response.headers["Cache-Control"] = "no-store"
        return response

    return middleware


def _alive(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


def _ready(request: HttpRequest) -> HttpResponse:
    try:
        checks = {"database": True, "workers": worker_is_alive()}
    except Error:
        checks = {"database": False, "workers": False}
    # A load balancer leaves the workers out: with none, pages still work and streams still spool.
    left_out = set(request.GET.getlist("exclude"))
    is_ready = all(passed for name, passed in checks.items() if name not in left_out)
    body = {"status": "ok" if is_ready else "unavailable", "checks": checks}
    return JsonResponse(body, status=200 if is_ready else 503)


def _metrics(request: HttpRequest) -> HttpResponse:
    if not settings.FOREBAY_METRICS_TOKEN:
        return JsonResponse({"detail": "Metrics are off."}, status=404)
    given, wanted = request.headers.get("Authorization", ""), settings.FOREBAY_METRICS_TOKEN
    if not hmac.compare_digest(given.encode(), f"Bearer {wanted}".encode()):
        body = {"detail": "Send the metrics token as a bearer token."}
        return JsonResponse(body, status=401, headers={"WWW-Authenticate": "Bearer"})
    from apps.portal.metrics import CONTENT_TYPE, scrape  # Most installations never need it.

    try:
        return HttpResponse(scrape(), content_type=CONTENT_TYPE)
    except Error:
        return JsonResponse({"detail": "The database cannot be reached."}, status=503)


_PROBES: dict[str, View] = {"/healthz": _alive, "/readyz": _ready, "/metrics": _metrics}
