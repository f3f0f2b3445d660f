"""Filters, orders and cuts a list. `envelopes` wraps the page as each service does."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from django.core import signing
from django.db.models import F, Q, QuerySet
from django.http import QueryDict
from rest_framework import serializers

from apps.api.errors import Refusal
from apps.api.fields import Integer, Shape, Text, shape, validate_query
from apps.api.properties import (
    Property,
    filter_forms,
    filter_rows,
    parse_conditions,
    parse_order,
    value_at,
)

R = TypeVar("R")


@dataclass(frozen=True)
class Style:
    """How a service is asked for a page."""

    limit: int
    most: int
    # The parameter that takes a page's token. Unless that is `start`, `start` is an offset.
    token: str = ""
    # The number of the first row.
    first: int = 0
    counts: bool = False


REGISTRY = Style(300, 300, token="start")
CATALOG = Style(20, 100)
CATALOG_DATASETS = Style(20, 100, first=1)
FLOW = Style(20, 100, token="continuationToken", counts=True)
DATA = Style(100, 1000)
SANDBOXES = Style(200, 200)
AUDIT = Style(50, 1000, token="queryId")
# For lists that clients cannot page.
WHOLE = Style(2**31, 2**31)


@dataclass(frozen=True)
class Page(Generic[R]):
    rows: list[R]
    limit: int
    order: str
    path: str
    query: QueryDict
    total: int | None
    # Both are None on the last page.
    next_start: int | None
    next_token: str | None


@dataclass(frozen=True)
class Listing:
    style: Style
    properties: Mapping[str, Property] = field(default_factory=dict)
    # With none, the rows keep the order that they come in.
    order: str = ""
    filterset: Any = None

    @cached_property
    def parameters(self) -> type[Shape]:
        style = self.style
        fields: dict[str, Any] = {
            "limit": Integer(1, required=False, help_text=f"At most {style.most:,} are given."),
            "start": Integer(required=False, help_text=f"An offset, counted from {style.first}."),
        }
        if style.token:
            fields[style.token] = Text(50_000, required=False, help_text="From the page before.")
        if style.counts:
            fields["count"] = serializers.BooleanField(default=False)
        if self.properties:
            paths = f"Conditions such as `path==value`, on {', '.join(self.properties)}."
            fields["property"] = serializers.ListField(
                child=Text(), required=False, help_text=paths
            )
        if self.order:
            paths = ", ".join(name for name, each in self.properties.items() if each.sortable)
            fields["orderby"] = Text(required=False, help_text=f"{paths}. `-` first reverses.")
        for name in self.filterset.base_filters if self.filterset else ():
            fields[name] = Text(required=False)
        return shape("Listing", fields)

    def page(self, rows: QuerySet[Any] | Sequence[Any], query: QueryDict, path: str) -> Page[Any]:
        style, path = self.style, path.rstrip("/")
        asked = given = validate_query(self.parameters, query)
        start, last = 0, None
        if token := given.get(style.token):
            query, start, last = self._resume(token, path)
            asked = validate_query(self.parameters, query)
        if isinstance(offset := given.get("start"), int) and offset - style.first != start:
            start, last = max(offset - style.first, 0), None
        limit = min(given.get("limit") or asked.get("limit") or style.limit, style.most)
        conditions = parse_conditions(asked.get("property", ()), self.properties)
        order = self.order and (query.get("orderby") or query.get("orderBy") or self.order)
        column, descends = parse_order(order, self.properties) if order else ("", False)

        total: int | None
        if isinstance(rows, QuerySet):
            rows = filter_rows(self._apply_filterset(rows, query), conditions)
            total = rows.count() if asked.get("count") else None
            rows = _ordered(rows, column, descends, last) if column else rows
        else:
            rows = filter_forms(rows, conditions)
            total = len(rows) if asked.get("count") else None
            if column:
                rows.sort(key=lambda form: _sort_key(value_at(form, column)), reverse=descends)
        skip = 0 if last else start
        found = list(rows[skip : skip + limit + 1])
        if len(found) <= limit:
            return Page(found, limit, order, path, query, total, None, None)

        if column and isinstance(rows, QuerySet):
            last = [str(found[limit - 1].page_key), found[limit - 1].pk]
        state = signing.dumps([query.urlencode(), start + limit, last], salt=path, compress=True)
        token = base64.urlsafe_b64encode(state.encode()).decode().rstrip("=")
        following = start + limit + style.first
        return Page(found[:limit], limit, order, path, query, total, following, token)

    def _apply_filterset(self, rows: QuerySet[Any], query: QueryDict) -> QuerySet[Any]:
        if not self.filterset:
            return rows
        filterset = self.filterset(query, rows)
        if not filterset.is_valid():
            raise serializers.ValidationError({k: list(v) for k, v in filterset.errors.items()})
        narrowed: QuerySet[Any] = filterset.qs
        return narrowed

    def _resume(self, token: str, path: str) -> tuple[QueryDict, int, list[Any] | None]:
        try:
            state = base64.urlsafe_b64decode(f"{token}==").decode()
            query, start, last = signing.loads(state, salt=path)
        except (ValueError, signing.BadSignature):
            raise Refusal(400, f"{self.style.token}: This list never gave that token.") from None
        return QueryDict(query), start, last


def _sort_key(value: Any) -> tuple[bool, Any]:
    return value is not None, value


def _ordered(
    rows: QuerySet[Any], column: str, descends: bool, last: list[Any] | None
) -> QuerySet[Any]:
    sign, beyond = ("-", "lt") if descends else ("", "gt")
    if last:
        # A page starts after the last row seen, so rows that arrive meanwhile shift nothing.
        # The first condition adds nothing but a range that an index can seek.
        after = Q((f"{column}__{beyond}", last[0])) | Q((f"pk__{beyond}", last[1]))
        rows = rows.filter(Q((f"{column}__{beyond}e", last[0])), after)
    keyed: QuerySet[Any] = rows.annotate(page_key=F(column))
    return keyed.order_by(sign + column, f"{sign}pk")
