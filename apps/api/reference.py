"""The OpenAPI document and its page. Neither holds anything of a tenant, so both are open."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe


@require_safe
def openapi(request: HttpRequest) -> HttpResponse:
    # drf-spectacular is slow to import, and nothing else needs it.
    from apps.api.document import document

    return JsonResponse(document())


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    response = render(request, "api/reference.html")
    response["Content-Security-Policy"] = settings.CONTENT_SECURITY_POLICY
    return response
