"""What the Flow Service's resources share."""

from collections.abc import Mapping
from typing import Any, TypedDict, TypeVar

from django.db import transaction
from django.db.models import QuerySet
from rest_framework import serializers

from apps.api.fields import Shape, Text
from apps.api.views import SandboxEndpoint
from apps.api.wire import Json, etag
from apps.orgs.models import Resource

R = TypeVar("R", bound=Resource)
IF_MATCH = ("If-Match",)


class Stamp(TypedDict):
    id: str
    etag: str


def stamp(resource: Resource) -> Stamp:
    # Services save their own copies of a row.
    resource.refresh_from_db(fields=["revision", "updated_at"])
    return {"id": resource.public_id, "etag": etag(resource)}


def note(max_length: int = 10_000, **options: Any) -> Text:
    """Text that may be empty or left out."""
    return Text(max_length, required=False, allow_blank=True, **options)


def flag(**options: Any) -> serializers.BooleanField:
    return serializers.BooleanField(required=False, **options)


def named() -> Json:
    return {"name": Text(200, trim_whitespace=True), "description": note()}


class FlowEndpoint(SandboxEndpoint):
    def edited(self, form: Mapping[str, Any], kind: type[Shape]) -> Json:
        """As `patched`, but `replace` also works on a key that the wire form leaves out."""
        return self.patched(_with_nulls(form, kind()), kind)

    def matched(self, rows: QuerySet[R], public_id: str, *, must_match: bool = True) -> R:
        """As `claim`, for a write that must call another server first. It keeps no lock."""
        with transaction.atomic():
            return self.claim(rows, public_id, must_match=must_match)


def _with_nulls(form: Mapping[str, Any], kind: Shape) -> Json:
    filled = dict(form)
    for name, field in kind.fields.items():
        if isinstance(field, Shape) and name in form:
            filled[name] = _with_nulls(form[name], field)
        elif not field.allow_null:
            filled.setdefault(name, None)
    return filled
