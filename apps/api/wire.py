"""Spellings that AEP's resources share."""

from datetime import UTC, datetime, timedelta
from typing import Any

from apps.orgs.models import Resource

Json = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# The relations that `common` reads.
AUTHORS = ("created_client", "updated_client", "created_by", "updated_by")


def millis(moment: datetime | None) -> int | None:
    return (moment - _EPOCH) // _MILLISECOND if moment else None


def from_millis(text: str) -> datetime:
    return _EPOCH + int(text) * _MILLISECOND


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def common(resource: Resource) -> Json:
    etag = f'"{resource.revision}"'
    created, updated = resource.created_client, resource.updated_client
    return {
        "id": resource.public_id,
        "etag": etag,
        "version": etag,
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
