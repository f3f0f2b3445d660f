"""Targets that stand alone. One holds no state of a load, so dataflows can share it."""

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.dataflows.models import Target
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.permissions import Permission


@transaction.atomic
def save_target(target: Target, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SOURCES, target.sandbox)
    if not target.pk:
        target.is_standalone = True
    elif Target.objects.get(pk=target.pk).dataset_id != target.dataset_id:
        # What a dataflow has loaded would count as loaded in the new dataset too.
        _require_unused(target)
    save_change(actor, target)


@transaction.atomic
def delete_target(target: Target, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SOURCES, target.sandbox)
    _require_unused(target)
    log_change(actor, "Delete", target)
    target.delete()


def _require_unused(target: Target) -> None:
    if user := target.dataflows.first():
        raise ValidationError(f"The dataflow {user} writes to this target.", code="conflict")
