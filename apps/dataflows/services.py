"""Setting up and changing dataflows."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.dataflows.models import Dataflow, Mapping, MappingVersion, Target
from apps.datasets.models import Dataset
from apps.datasets.schemas import refusals
from apps.jobs.events import Event
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.permissions import Permission
from apps.sources.models import Selection
from apps.sources.uploads import discard_uploads
from forebay.engine.filtering import check_filter
from forebay.engine.prep.mapping import check_mapping
from forebay.engine.prep.rules import parse_source
from forebay.engine.prep.tree import references, show_steps

dataflow_created: Event[Dataflow] = Event()

SETTINGS = {
    "name",
    "description",
    "error_threshold",
    "diagnostics",
    "on_change",
    "answers",
    "row_filter",
    "allows_warnings",
    "adds_new_columns",
}


@transaction.atomic
def create_draft(selection: Selection, name: str, *, actor: Actor) -> Dataflow:
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    dataflow = Dataflow(sandbox=selection.sandbox, selection=selection, name=name[:200])
    save_change(actor, dataflow)
    dataflow_created.publish(dataflow)
    return dataflow


def update_dataflow(
    dataflow: Dataflow, *, columns: Sequence[str] | None = None, actor: Actor, **changes: Any
) -> None:
    """Changes any of SETTINGS, for the runs that start from now on. `columns`: see set_mapping."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    if unknown := changes.keys() - SETTINGS:
        raise TypeError(f"Not settings of a dataflow: {unknown}")
    changed = [name for name, value in changes.items() if getattr(dataflow, name) != value]
    if "adds_new_columns" in changed and changes["adds_new_columns"]:
        actor.require(Permission.MANAGE_SCHEMAS, dataflow.sandbox)
    if "row_filter" in changed and changes["row_filter"]:
        with refusals():
            check_filter(changes["row_filter"], columns, is_table=dataflow.selection.is_table)
    for name in changed:
        setattr(dataflow, name, changes[name])
    if changed:
        save_change(actor, dataflow, detail=f"Changed {', '.join(changed)}", only=changed)


def set_tags(dataflow: Dataflow, tags: Iterable[str], *, actor: Actor) -> None:
    """Blank tags, and repeats in any letter case, are dropped."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    kept: dict[str, str] = {}
    for tag in filter(None, (" ".join(tag.split()) for tag in tags)):
        kept.setdefault(tag.casefold(), tag)
        if len(kept) > 50 or len(tag) > 100 or not tag.isprintable():
            raise ValidationError("A dataflow can have 50 tags of up to 100 printable characters.")
    if dataflow.tags != list(kept.values()):
        dataflow.tags = list(kept.values())
        save_change(actor, dataflow, detail="Changed tags", only=["tags"])


@transaction.atomic
def publish(
    dataflow: Dataflow,
    dataset: Dataset,
    rules: object,
    *,
    columns: Sequence[str] | None = None,
    automatic: bool = False,
    actor: Actor,
) -> None:
    """Gives a draft its dataset and mapping, so that it can run. See `set_mapping`."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    actor.require(Permission.MANAGE_DATASETS, dataflow.sandbox)
    drafts = Dataflow.objects.filter(pk=dataflow.pk, state=Dataflow.State.DRAFT)
    if not drafts.select_for_update().first():
        raise ValidationError("This dataflow is already published.")
    target = Target(sandbox=dataflow.sandbox, dataset=dataset)
    save_change(actor, target)
    dataflow.target = target
    dataflow.save()
    set_mapping(dataflow, rules, columns=columns, automatic=automatic, actor=actor)
    dataflow.state, dataflow.answers = Dataflow.State.ENABLED, {}
    save_change(actor, dataflow, "Enable")


@transaction.atomic
def set_mapping(
    dataflow: Dataflow,
    rules: object,
    *,
    columns: Sequence[str] | None = None,
    automatic: bool = False,
    actor: Actor,
) -> None:
    """`columns` are the source's, if all are known. Rules may read no others."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    dataflow.refresh_from_db(from_queryset=Dataflow.objects.select_for_update())
    with refusals():
        root, is_table = dataflow.dataset.schema.root, dataflow.selection.is_table
        checked = check_mapping(rules, root, columns, is_table=is_table)
    current = dataflow.mapping
    if current and (current.rules, current.mapping.is_automatic) == (checked, automatic):
        return
    mapping = current.mapping if current else Mapping(sandbox=dataflow.sandbox)
    mapping.is_automatic = automatic
    save_change(actor, mapping)
    dataflow.mapping = MappingVersion.objects.create(
        sandbox=dataflow.sandbox, mapping=mapping, number=mapping.versions.count(), rules=checked
    )
    if not automatic:
        # Whatever was seen or mapped, and is not mapped now, has been left out on purpose.
        earlier = map(parse_source, current.rules if current else [])
        mapped = (show_steps(found.steps) for source in earlier for found in references(source))
        known = (*dataflow.known_columns, *(columns or ()), *mapped)
        dataflow.known_columns = list(dict.fromkeys(known))
    save_change(actor, dataflow, detail=f"Mapping version {dataflow.mapping.number}")


def delete_draft(dataflow: Dataflow, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    if not dataflow.is_draft:
        raise ValidationError("Only a draft can be discarded.")
    selection = dataflow.selection
    uploads = list(selection.uploads.all())
    with transaction.atomic():
        log_change(actor, "Delete", dataflow)
        dataflow.delete()
        selection.delete()
    discard_uploads(uploads)
