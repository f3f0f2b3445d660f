from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from apps.jobs.scope import every_sandbox

View = Callable[[HttpRequest], HttpResponse]


def operator_scope(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path_info.startswith("/admin/") and request.user.is_staff:
            # The operator sees every sandbox in the admin, and only there.
            with every_sandbox():
                return get_response(request)
        return get_response(request)

    return middleware
