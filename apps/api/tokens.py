"""OAuth's client credentials grant."""

from typing import Literal, TypedDict

from allauth.core import ratelimit
from rest_framework.response import Response

from apps.api.bodies import body_length
from apps.api.errors import Refusal
from apps.api.fields import Choice, Text, shape
from apps.api.operations import Body, operation
from apps.api.views import Endpoint
from apps.orgs.credentials import TOKEN_LIFETIME, issue_token

MOST_BYTES = 2**16

Grant = shape(
    "Grant",
    {
        "grant_type": Choice(["client_credentials"]),
        "client_id": Text(),
        "client_secret": Text(),
        "scope": Text(required=False),
    },
)


class AccessToken(TypedDict):
    access_token: str
    token_type: Literal["bearer"]
    expires_in: int


class GrantRefusal(TypedDict):
    error: Literal["invalid_client", "unsupported_grant_type"]
    error_description: str


class Token(Endpoint):
    authentication_classes = ()

    @operation("Get a token", None, body=Body.FORM, atomic=False)
    def post(self, version: str) -> AccessToken:
        """Earlier tokens stay valid. The fields may be in the query instead."""
        body_length(self.request, MOST_BYTES)
        form = self.request._request.POST

        def given(name: str) -> str:
            return form.get(name) or self.parameters.get(name) or ""

        if given("grant_type") != "client_credentials":
            raise _Refused("unsupported_grant_type", "grant_type must be client_credentials.")
        if token := issue_token(given("client_id"), given("client_secret")):
            seconds = int(TOKEN_LIFETIME.total_seconds())
            return {"access_token": token, "token_type": "bearer", "expires_in": seconds}
        # Only failures are counted or held back, so nobody can lock a client out, even from its
        # own address. What stops guessing is the secret's 256 bits.
        if not ratelimit.consume(self.request._request, action="token"):
            wait = {"Retry-After": "60"}
            raise Refusal(429, "Too many wrong ids or secrets. Wait a minute.", headers=wait)
        raise _Refused("invalid_client", "The client id or secret is wrong, or revoked.")

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, _Refused):
            return Response(GrantRefusal(error=exc.args[0], error_description=exc.args[1]), 400)
        return super().handle_exception(exc)


class _Refused(Exception):
    """OAuth has an error shape of its own."""
