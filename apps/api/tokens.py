from collections.abc import Mapping

from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views import Endpoint
from apps.orgs.credentials import TOKEN_LIFETIME, issue_token


class Token(Endpoint):
    authentication_classes = ()

    def post(self, request: Request) -> Response:
        body = request.data if isinstance(request.data, Mapping) else {}

        def given(name: str) -> str:
            return str(body.get(name) or request.query_params.get(name, ""))

        if given("grant_type") != "client_credentials":
            return _refusal("unsupported_grant_type", "grant_type must be client_credentials.")
        token = issue_token(given("client_id"), given("client_secret"))
        if not token:
            return _refusal("invalid_client", "The client id or secret is wrong, or revoked.")
        seconds = int(TOKEN_LIFETIME.total_seconds())
        return Response({"access_token": token, "token_type": "bearer", "expires_in": seconds})


def _refusal(error: str, description: str) -> Response:
    return Response({"error": error, "error_description": description}, 400)
