"""How Flow Service lists, pages and wraps a kind of resource."""

import base64
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar

from django.core import signing
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.properties import Property, parse_conditions, parse_order
from apps.api.views import SandboxEndpoint
from apps.api.wire import Json
from apps.orgs.models import Resource

R = TypeVar("R", bound=Resource)

DEFAULT_LIMIT, MAX_LIMIT = 20, 100


class Collection(SandboxEndpoint, Generic[R]):
    name: ClassVar[str]
    properties: ClassVar[Mapping[str, Property]]
    filterset_class: ClassVar[Any]

    def rows(self) -> QuerySet[R]:
        raise NotImplementedError

    def show(self, rows: list[R]) -> list[Json]:
        raise NotImplementedError

    def get(self, request: Request, **ids: str) -> Response:
        if ids:
            [public_id] = ids.values()
            return Response(
                {"items": self.show([get_object_or_404(self.rows(), public_id=public_id)])}
            )
        query: QueryDict = request.query_params
        last = None
        if token := query.get("continuationToken"):
            query, last = self._resume(token)
        filterset = self.filterset_class(query, self.rows())
        if not filterset.is_valid():
            raise ValidationError([f"{name}: {why[0]}" for name, why in filterset.errors.items()])
        rows = filterset.qs.filter(parse_conditions(query.getlist("property"), self.properties))
        order = query.get("orderby") or query.get("orderBy") or "-createdAt"
        column, descends = parse_order(order, self.properties)
        reply: Json = {"_links": {}}
        if query.get("count", "").lower() == "true":
            reply["count"] = rows.count()

        # A page starts after the last row seen, so rows that arrive meanwhile shift nothing.
        sign, beyond = ("-", "lt") if descends else ("", "gt")
        if last:
            tied = Q((column, last[0]), (f"pk__{beyond}", last[1]))
            rows = rows.filter(Q((f"{column}__{beyond}", last[0])) | tied)
        limit = _limit(request.query_params.get("limit") or query.get("limit"))
        page = list(rows.order_by(sign + column, f"{sign}pk")[: limit + 1])
        if len(page) > limit:
            end = page[limit - 1]
            state = [query.urlencode(), str(getattr(end, column)), end.pk]
            signed = signing.dumps(state, salt=self.name)
            token = base64.urlsafe_b64encode(signed.encode()).decode().rstrip("=")
            reply["_links"]["next"] = {"href": f"/{self.name}?continuationToken={token}"}
        return Response({"items": self.show(page[:limit]), **reply})

    def _resume(self, token: str) -> tuple[QueryDict, list[Any]]:
        try:
            signed = base64.urlsafe_b64decode(f"{token}==").decode()
            query, *last = signing.loads(signed, salt=self.name)
        except (ValueError, signing.BadSignature):
            raise ValidationError("continuationToken: this list never gave that token.") from None
        return QueryDict(query), last


def _limit(text: str | None) -> int:
    try:
        if (limit := int(text or DEFAULT_LIMIT)) > 0:
            return min(limit, MAX_LIMIT)
    except ValueError:
        pass
    raise ValidationError("limit: give a whole number above 0.")
