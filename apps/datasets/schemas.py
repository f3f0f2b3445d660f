"""Changes to schemas, field groups and identities."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from apps.datasets.installation import take_turn
from apps.datasets.models import DataFile, Dataset, FieldGroup, IdentityField, Schema
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import Sandbox
from apps.orgs.permissions import Permission
from forebay.engine.errors import DefinitionError
from forebay.engine.keys import Key
from forebay.engine.schema import standard
from forebay.engine.schema.changes import check_change
from forebay.engine.schema.compose import flatten
from forebay.engine.schema.fields import NESTED, Field, show_path
from forebay.engine.schema.parse import parse_schema

Node = dict[str, Any]


@contextmanager
def refusals() -> Iterator[None]:
    """Raises what the engine refuses as the ValidationError that every interface reports."""
    try:
        yield
    except DefinitionError as error:
        raise ValidationError(str(error)) from error


def composed(schema_class: str, field_groups: list[str]) -> Node:
    """The definition of a schema made of a class and field groups, given their references."""
    return {"type": "object", "allOf": [{"$ref": ref} for ref in (schema_class, *field_groups)]}


def create_schema(
    sandbox: Sandbox, name: str, definition: Any, *, inferred: bool = False, actor: Actor
) -> Schema:
    actor.require(Permission.MANAGE_SCHEMAS, sandbox)
    schema = build_schema(sandbox, name, definition)
    schema.is_inferred = inferred
    save_change(actor, schema)
    return schema


def build_schema(sandbox: Sandbox, name: str, definition: Any) -> Schema:
    """Checked and resolved, but not saved."""
    schema = Schema(sandbox=sandbox, name=name)
    _define(schema, definition)
    return schema


@transaction.atomic
def update_schema(schema: Schema, definition: Any, *, inferred: bool = False, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SCHEMAS, schema.sandbox)
    # No first batch may land between the check and the save.
    take_turn()
    stored = Schema.objects.get(pk=schema.pk)
    _define(schema, definition)
    schema.is_inferred, root = inferred, schema.root
    if holds_data(schema):
        if schema.behaviour != stored.behaviour:
            raise ValidationError(
                f"This schema holds data, so it stays a {stored.behaviour} schema."
            )
        with refusals():
            check_change(stored.root, root)
    for identity in schema.identities.all():
        _check_identity(root, identity.path)
    with refusals():
        for dataset in schema.datasets.all():
            Key(dataset.key, root)
    save_change(actor, schema)


@transaction.atomic
def delete_schema(schema: Schema, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SCHEMAS, schema.sandbox)
    if dataset := schema.datasets.first():
        raise ValidationError(f"The dataset {dataset} uses this schema.")
    log_change(actor, "Delete", schema)
    schema.delete()


def holds_data(schema: Schema) -> bool:
    return have_records(schema.datasets.all())


def have_records(datasets: QuerySet[Dataset]) -> bool:
    tables = datasets.values("table")
    return DataFile.objects.filter(table__in=tables, removed_in=None).exists() or (
        # A revert may bring these back.
        DataFile.objects.filter(table__in=tables, replaced_by__isnull=False).exists()
    )


@transaction.atomic
def save_field_group(group: FieldGroup, *, actor: Actor) -> None:
    """A change reaches every schema that uses the group, and must be allowed in each."""
    actor.require(Permission.MANAGE_SCHEMAS, group.sandbox)
    with refusals():
        parse_schema(flatten(group.definition, _library()))
    save_change(actor, group)
    for schema in Schema.objects.all():
        before = schema.document
        _define(schema, schema.definition)
        if schema.document != before:
            update_schema(schema, schema.definition, actor=actor)


def add_identity(
    schema: Schema, path: str, namespace: str, *, primary: bool = False, actor: Actor
) -> IdentityField:
    actor.require(Permission.MANAGE_SCHEMAS, schema.sandbox)
    _check_identity(schema.root, path)
    identity = IdentityField(
        sandbox=schema.sandbox, schema=schema, path=path, namespace=namespace, is_primary=primary
    )
    save_change(actor, identity)
    return identity


@transaction.atomic
def remove_identity(identity: IdentityField, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SCHEMAS, identity.sandbox)
    log_change(actor, "Delete", identity)
    identity.delete()


def _check_identity(root: Field, path: str) -> None:
    if not any(show_path(at) == path and field.kind not in NESTED for at, field in root.walk()):
        raise ValidationError(f"The identity {path} must be a single-valued field of the schema.")


def _library() -> dict[str, Node]:
    groups = FieldGroup.objects.select_related("sandbox__organisation")
    return {group.reference: group.definition for group in groups}


def _define(schema: Schema, definition: Any) -> None:
    library = _library()
    with refusals():
        document = flatten(definition, library)
        references = set(_references(definition, library | standard.STANDARD))
        is_series = standard.TIME_SERIES in references
        if is_series:
            required = [*document.get("required", []), "_id", "timestamp"]
            document["required"] = list(dict.fromkeys(required))
        parse_schema(document)
    classes = {ref for ref in references if ref in standard.CLASSES or "/classes/" in ref}
    if len(classes) > 1 or (is_series and standard.RECORD in references):
        raise ValidationError("A schema has only one class.")
    schema.definition, schema.document = definition, document
    schema.behaviour = Schema.Behaviour.TIME_SERIES if is_series else Schema.Behaviour.RECORD


def _references(node: Node, library: dict[str, Node]) -> Iterator[str]:
    """The classes, behaviours and field groups that a definition is composed of."""
    if (reference := str(node.get("$ref"))) in library:
        yield reference
        yield from _references(library[reference], library)
    for part in node.get("allOf", []):
        yield from _references(part, library)
