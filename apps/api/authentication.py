from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.request import Request

from apps.orgs.actors import Actor
from apps.orgs.credentials import client_of


class BearerAuthentication(BaseAuthentication):
    """Gives the actor as `request.auth`."""

    def authenticate(self, request: Request) -> tuple[None, Actor]:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        client = client_of(token.strip()) if scheme.lower() == "bearer" else None
        if not client:
            raise AuthenticationFailed("The bearer token is missing, wrong or expired.")
        if request.headers.get("x-api-key") != client.public_id:
            raise PermissionDenied("x-api-key must be the token's client id.")
        if request.headers.get("x-gw-ims-org-id") != client.organisation.public_id:
            raise PermissionDenied("x-gw-ims-org-id must be the token's organisation id.")
        return None, Actor(client=client)

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"
