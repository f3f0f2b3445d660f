"""The Django admin as the operator's view across organisations."""

from collections.abc import Callable

from django.contrib.admin import AdminSite
from django.http import HttpRequest, HttpResponse

from apps.jobs.scope import every_sandbox

View = Callable[[HttpRequest], HttpResponse]


class OperatorSite(AdminSite):
    site_header = site_title = "Forebay admin"
    index_title = "Every organisation"


def operator_scope(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path_info.startswith("/admin/") and request.user.is_staff:
            # The operator sees every sandbox here, and only here.
            with every_sandbox():
                return get_response(request)
        return get_response(request)

    return middleware
