"""Spellings that AEP's resources share."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict, TypeVar, cast, overload

from django.conf import settings

from apps.orgs.models import Resource

Json = dict[str, Any]
W = TypeVar("W", bound=Mapping[str, Any])

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# The end of 2999, which leaves room to add any interval.
LAST_MILLISECOND = 32_503_679_999_999
# The relations that `common` reads.
AUTHORS = ("created_client", "updated_client", "created_by", "updated_by")


class Link(TypedDict):
    href: str


class Common(TypedDict):
    id: str
    etag: str
    version: str
    createdAt: int
    updatedAt: int
    createdBy: str
    updatedBy: str
    createdClient: str
    updatedClient: str
    sandboxId: str
    sandboxName: str
    imsOrgId: str


@overload
def millis(moment: datetime) -> int: ...
@overload
def millis(moment: datetime | None) -> int | None: ...
def millis(moment: datetime | None) -> int | None:
    return (moment - _EPOCH) // _MILLISECOND if moment else None


def from_millis(number: str | int) -> datetime:
    return _EPOCH + int(number) * _MILLISECOND


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def link(path: str) -> Link:
    return {"href": settings.FOREBAY_URL + path}


def present(fields: W) -> W:
    """Without its nulls. The shape declares such keys as `NotRequired[… | None]`."""
    return cast(W, {name: value for name, value in fields.items() if value is not None})


def etag(resource: Resource) -> str:
    # Two writers that began from one revision both save the next, so the time is part of it.
    return f'"{resource.revision}-{resource.updated_at.microsecond:05x}"'


def common(resource: Resource) -> Common:
    created, updated = resource.created_client, resource.updated_client
    return {
        "id": resource.public_id,
        "etag": etag(resource),
        "version": etag(resource),
        "createdAt": millis(resource.created_at),
        "updatedAt": millis(resource.updated_at),
        "createdBy": str(resource.created_by or created or "Forebay"),
        "updatedBy": str(resource.updated_by or updated or "Forebay"),
        "createdClient": created.public_id if created else "forebay",
        "updatedClient": updated.public_id if updated else "forebay",
        "sandboxId": resource.sandbox.public_id,
        "sandboxName": resource.sandbox.name,
        "imsOrgId": resource.sandbox.organisation.public_id,
    }
