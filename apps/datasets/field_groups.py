"""The tenant's own field groups, classes and data types."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from apps.datasets.installation import take_turn
from apps.datasets.models import FieldGroup, Schema
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change
from apps.orgs.permissions import Permission

Node = dict[str, Any]


def field_groups() -> QuerySet[FieldGroup]:
    return FieldGroup.objects.select_related("sandbox__organisation").order_by("name")


def library() -> dict[str, Node]:
    """By reference, each with its name as its title."""
    return {group.reference: group.definition | {"title": group.name} for group in field_groups()}


def users_of(group: FieldGroup) -> list[Schema | FieldGroup]:
    """The schemas and other groups that refer to it."""
    refers = {"definition__contains": group.public_id}
    schemas = Schema.objects.filter(**refers).only("name", "public_id").order_by("name")
    return [*schemas, *field_groups().filter(**refers)]


def deletion_refusal(group: FieldGroup) -> str:
    users = users_of(group)
    return f"{users[0]} uses it. Take it out of there first." if users else ""


@transaction.atomic
def delete_field_group(group: FieldGroup, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SCHEMAS, group.sandbox)
    # No schema may take it up between the check and the deletion.
    take_turn()
    if refusal := deletion_refusal(group):
        raise ValidationError(refusal, code="conflict")
    log_change(actor, "Delete", group)
    group.delete()
