"""Changes to one field of a schema or a field group, and to what a schema is composed of."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.datasets.field_groups import library
from apps.datasets.installation import take_turn
from apps.datasets.models import FieldGroup, IdentityField, Schema
from apps.datasets.schemas import (
    add_identity,
    refusals,
    remove_identity,
    save_field_group,
    save_identity,
    update_schema,
)
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission
from forebay.engine.schema.edit import Editor
from forebay.engine.schema.fields import Field, Path, show_path

Subject = Schema | FieldGroup


def editor_of(subject: Subject) -> Editor:
    with refusals():
        return Editor(subject.definition, library())


@contextmanager
def _editing(subject: Subject, actor: Actor) -> Iterator[Editor]:
    """Refuses if `subject` is no longer as it was read. Read it again to see the change."""
    actor.require(Permission.MANAGE_SCHEMAS, subject.sandbox)
    with transaction.atomic(), refusals():
        take_turn()
        stored = type(subject).objects.filter(pk=subject.pk).first()
        if not stored or stored.definition != subject.definition:
            raise ValidationError("This was changed by someone else just now. Reload the page.")
        editor = editor_of(stored)
        yield editor
        if isinstance(stored, Schema):
            update_schema(stored, editor.definition, actor=actor)
        else:
            stored.definition = editor.definition
            save_field_group(stored, actor=actor)


def add_field(
    subject: Subject, parent: Path, field: Field, description: str = "", *, actor: Actor
) -> Path:
    with _editing(subject, actor) as editor:
        return editor.add(parent, field, description)


def change_field(
    subject: Subject, path: Path, field: Field, description: str, parent: Path, *, actor: Actor
) -> Path:
    """Renames, retypes, constrains and moves it. Identities at or below it go along."""
    with _editing(subject, actor) as editor:
        moved = editor.change(path, field, description, parent)
        for below, identity in _identities(subject, editor, path) if moved != path else ():
            identity.path = show_path((*moved, *below[len(path) :]))
            save_change(actor, identity)
        return moved


def require_field(subject: Subject, path: Path, is_required: bool, *, actor: Actor) -> None:
    """The one change that a field from a class or a field group can take."""
    with _editing(subject, actor) as editor:
        editor.require(path, is_required)


def remove_field(subject: Subject, path: Path, *, actor: Actor) -> None:
    with _editing(subject, actor) as editor:
        editor.remove(path)
        for _, identity in _identities(subject, editor, path):
            remove_identity(identity, actor=actor)


def compose_schema(schema: Schema, references: Sequence[str], *, actor: Actor) -> None:
    """Sets its class and field groups, and keeps its own fields."""
    with _editing(schema, actor) as editor:
        editor.compose(references)


@transaction.atomic
def set_identity(
    schema: Schema, path: Path, namespace: str, *, primary: bool = False, actor: Actor
) -> None:
    """With no namespace, the field is no identity."""
    schema, name = Schema.objects.get(pk=schema.pk), show_path(path)
    if not (old := schema.identities.filter(path=name).first()):
        if namespace:
            add_identity(schema, name, namespace, primary=primary, actor=actor)
    elif not namespace:
        remove_identity(old, actor=actor)
    elif (old.namespace, old.is_primary) != (namespace, primary):
        old.namespace, old.is_primary = namespace, primary
        save_identity(old, actor=actor)


def _identities(subject: Subject, editor: Editor, path: Path) -> list[tuple[Path, IdentityField]]:
    if not isinstance(subject, Schema):
        return []
    below = {show_path(at): at for at in editor.fields if at[: len(path)] == path}
    return [(below[each.path], each) for each in subject.identities.all() if each.path in below]
