"""What every endpoint shares."""

import re
import uuid
from contextlib import ExitStack
from typing import Any, ClassVar, cast

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseBase
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.orgs.actors import Actor, inside
from apps.orgs.models import Sandbox
from apps.orgs.permissions import Permission


class Endpoint(APIView):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self.contexts:
            response = super().dispatch(request, *args, **kwargs)
        given = request.headers.get("x-request-id", "")
        response["x-request-id"] = (
            given if re.fullmatch(r"[!-~]{1,200}", given) else uuid.uuid4().hex
        )
        response["Cache-Control"] = "no-store"
        return response


class SandboxEndpoint(Endpoint):
    """Runs inside the sandbox that the request names. A method with no permission is refused."""

    needs: ClassVar[dict[str, Permission]]
    actor: Actor
    sandbox: Sandbox

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.actor = cast(Actor, request.auth)
        name = request.headers.get("x-sandbox-name")
        if not name:
            raise ValidationError("The x-sandbox-name header is required.")
        if "\0" in name or any(
            "\0" in value for _, values in request.GET.lists() for value in values
        ):
            raise ValidationError("A request cannot hold a NUL character.")
        sandbox = self.actor.sandboxes().filter(name=name).first()
        if not sandbox:
            raise NotFound("This client has no sandbox of that name.")
        needed = self.needs.get("GET" if request.method == "HEAD" else str(request.method))
        if not needed:
            self.http_method_not_allowed(request)
        else:
            self.actor.require(needed, sandbox)
        self.sandbox = sandbox
        self.contexts.enter_context(inside(sandbox))


class Unknown(Endpoint):
    """Answers in JSON, since clients retry an HTML page almost without end."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        raise NotFound("Forebay has no such endpoint.")
