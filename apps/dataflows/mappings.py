"""Mappings that stand alone. A dataflow pins a version, so a change here reaches none of them."""

from collections.abc import Sequence
from dataclasses import replace

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.dataflows.models import Dataflow, Mapping, MappingVersion
from apps.datasets.models import Schema
from apps.datasets.schemas import refusals
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.permissions import Permission
from forebay.engine.errors import DefinitionError
from forebay.engine.prep.mapping import check_mapping
from forebay.engine.schema.fields import Field

Rule = dict[str, str]
_LABELS = ("name", "description")


@transaction.atomic
def save_mapping(
    mapping: Mapping, schema: Schema, rules: Sequence[Rule], *, actor: Actor
) -> MappingVersion:
    """Its first version, or its next. A rule may also have a name and a description."""
    actor.require(Permission.MANAGE_SOURCES, mapping.sandbox)
    with refusals():
        checked = check_mapping(list(rules), schema.root)
    mapping.is_standalone, mapping.is_automatic = True, False
    # Saving locks the row, so that two writers never count the same versions.
    save_change(actor, mapping)
    return MappingVersion.objects.create(
        sandbox=mapping.sandbox,
        mapping=mapping,
        number=mapping.versions.count(),
        schema=schema,
        rules=checked,
        labels={
            own["destination"]: labels
            for own, rule in zip(checked, rules, strict=True)
            if (labels := {key: rule[key] for key in _LABELS if rule.get(key)})
        },
    )


@transaction.atomic
def delete_mapping(mapping: Mapping, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SOURCES, mapping.sandbox)
    if user := Dataflow.objects.filter(mapping__mapping=mapping).first():
        raise ValidationError(f"The dataflow {user} uses this mapping.", code="conflict")
    log_change(actor, "Delete", mapping)
    mapping.delete()


def judge_rules(rules: Sequence[Rule], root: Field) -> tuple[list[str], str]:
    """Each rule's fault or "", and a fault of the whole, such as a required field left out."""
    if not (whole := _fault(rules, root)):
        return [""] * len(rules), ""
    lenient = _without_required(root)
    faults = [_fault([rule], lenient).partition(": ")[2] for rule in rules]
    return faults, "" if any(faults) else whole


def _fault(rules: Sequence[Rule], root: Field) -> str:
    try:
        check_mapping(list(rules), root)
    except DefinitionError as error:
        return str(error)
    return ""


def _without_required(field: Field) -> Field:
    children = tuple(map(_without_required, field.children))
    item = field.item and _without_required(field.item)
    return replace(field, required=False, children=children, item=item)
