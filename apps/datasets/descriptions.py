"""Renaming and describing. The slug stays, since commands and queries use it."""

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.datasets.models import Dataset, FieldGroup, Schema
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission


@transaction.atomic
def describe(
    subject: Dataset | Schema | FieldGroup, name: str, description: str, *, actor: Actor
) -> None:
    is_dataset = isinstance(subject, Dataset)
    needed = Permission.MANAGE_DATASETS if is_dataset else Permission.MANAGE_SCHEMAS
    actor.require(needed, subject.sandbox)
    if (name, description) == (subject.name, subject.description):
        return
    if is_dataset and Dataset.objects.filter(name=name).exclude(pk=subject.pk).exists():
        taken = ValidationError(f"There is already a dataset named {name}.", code="unique")
        raise ValidationError({"name": taken})
    detail = "" if name == subject.name else f"Renamed from {subject.name}"
    subject.name, subject.description = name, description
    save_change(actor, subject, detail=detail, only=["name", "description"])
