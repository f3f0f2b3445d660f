"""Selections that dataflows are made from.

A dataflow learns things about its data, such as the date order or a renamed column, which must
not reach another. So each reads through a copy, and a change to the origin is passed on.
"""

from copy import copy
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.dataflows.models import Dataflow
from apps.dataflows.services import update_dataflow
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.permissions import Permission
from apps.sources.accounts import source_errors
from apps.sources.models import Selection
from forebay.engine.errors import DefinitionError
from forebay.engine.filtering import check_filter
from forebay.engine.formats.propose import parse_format
from forebay.engine.prep.mapping import check_mapping

_PASSED_ON = ("path", "columns", "condition")


def origins() -> QuerySet[Selection]:
    """Every selection but the copies, and those of drafts."""
    owners = Dataflow.objects.filter(Q(origin__isnull=False) | Q(state=Dataflow.State.DRAFT))
    return Selection.objects.filter(~Exists(owners.filter(selection=OuterRef("pk"))))


def copy_of(origin: Selection) -> Selection:
    """Unsaved."""
    shared = {name: copy(getattr(origin, name)) for name in (*_PASSED_ON, "format_settings")}
    return Selection(sandbox=origin.sandbox, account=origin.account, **shared)


@transaction.atomic
def save_origin(selection: Selection, *, actor: Actor) -> None:
    """Its format may hold only the settings that were stated. A first run settles the rest."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    with source_errors():
        parse_format(selection.format_settings)
        if selection.row_filter:
            columns = selection.columns or None
            check_filter(selection.row_filter, columns, is_table=selection.is_table)
    before = Selection.objects.filter(pk=selection.pk).first()
    save_change(actor, selection)
    if before:
        for dataflow in _users(selection).select_for_update(no_key=True):
            _pass_on(before, selection, dataflow, actor)


@transaction.atomic
def delete_origin(selection: Selection, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    if user := _users(selection).first():
        raise ValidationError(f"The dataflow {user} reads this selection.", code="conflict")
    log_change(actor, "Delete", selection)
    selection.delete()


def _users(selection: Selection) -> QuerySet[Dataflow]:
    return Dataflow.objects.filter(Q(origin=selection) | Q(selection=selection)).order_by("pk")


def _pass_on(before: Selection, after: Selection, dataflow: Dataflow, actor: Actor) -> None:
    if after.is_table and before.path != after.path:
        message = f"The dataflow {dataflow} keeps its place in {before}, so the table must stay."
        raise ValidationError(message, code="conflict")
    if before.row_filter != after.row_filter:
        if dataflow.row_filter != before.row_filter:
            message = f"The dataflow {dataflow} has a row filter of its own. Change that instead."
            raise ValidationError(message, code="conflict")
        update_dataflow(dataflow, row_filter=after.row_filter, actor=actor)
    if after.columns and before.columns != after.columns and not dataflow.is_draft:
        _require_columns(dataflow, after.columns)
    if dataflow.selection_id == after.pk:
        return
    own, changes = dataflow.selection, dict[str, Any]()
    for name in _PASSED_ON:
        was, now = getattr(before, name), getattr(after, name)
        if was == now:
            continue
        if getattr(own, name) not in (was, now):
            message = f"The dataflow {dataflow} has its own {name}. Change that instead."
            raise ValidationError(message, code="conflict")
        changes[name] = now
    old, new = before.format_settings, after.format_settings
    # A setting that is no longer stated keeps the value that the dataflow has been reading with.
    if stated := {name: value for name, value in new.items() if old.get(name) != value}:
        changes["format_settings"] = own.format_settings | stated
    if changes:
        vars(own).update(changes)
        with source_errors():
            parse_format(own.format_settings)
        save_change(actor, own, detail=f"Changed {', '.join(changes)}", only=list(changes))


def _require_columns(dataflow: Dataflow, columns: list[str]) -> None:
    try:
        check_mapping(dataflow.rules, dataflow.dataset.schema.root, columns, is_table=True)
        if dataflow.row_filter:
            check_filter(dataflow.row_filter, columns, is_table=True)
    except DefinitionError as error:
        message = f"The dataflow {dataflow} needs other columns. {error}"
        raise ValidationError(message, code="conflict") from error
