"""Writes changes, and the audit log's record of them."""

from collections.abc import Sequence

from django.db import models, transaction

from apps.orgs.actors import Actor
from apps.orgs.models import AuditEntry, Organisation, Resource, Role, Sandbox

_STAMPS = ("revision", "updated_at", "updated_by", "updated_client")


def log_change(actor: Actor, action: str, asset: models.Model, detail: str = "") -> None:
    sandbox = asset if isinstance(asset, Sandbox) else getattr(asset, "sandbox", None)
    owner = sandbox or asset
    organisation = getattr(owner, "organisation", None)
    # Saved without the manager, since a change to an organisation has no sandbox in scope.
    AuditEntry(
        organisation=owner if isinstance(owner, Organisation) else organisation,
        sandbox=sandbox,
        sandbox_name=sandbox.name if sandbox else "",
        actor=str(actor),
        request_id=actor.request_id,
        action=action,
        asset_type=str(asset._meta.verbose_name),
        asset_id=getattr(asset, "public_id", asset.pk),
        asset_name=asset.name if isinstance(asset, Role | Sandbox) else str(asset),
        detail=detail,
    ).save()


@transaction.atomic
def save_change(
    actor: Actor,
    asset: models.Model,
    action: str = "",
    detail: str = "",
    *,
    only: Sequence[str] | None = None,
) -> None:
    """Validates, saves and audits. The action is Create or Update unless one is given.

    `only` names the fields to save, of a row that a job may be changing meanwhile.
    """
    is_new = asset._state.adding
    if isinstance(asset, Resource):
        asset.updated_by, asset.updated_client = actor.user, actor.client
        if is_new:
            asset.created_by, asset.created_client = actor.user, actor.client
    asset.full_clean()
    asset.save(update_fields=None if only is None else [*only, *_STAMPS])
    log_change(actor, action or ("Create" if is_new else "Update"), asset, detail)
