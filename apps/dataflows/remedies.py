"""One-step answers to a source that has changed. Each gives the run that follows, if any.

After a failed run that is a retry. After a successful one, its files or its table are loaded
again in place of their rows. Uploads are not kept, so they wait to be uploaded again.
"""

from dataclasses import replace
from itertools import islice

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.dataflows.models import Dataflow, Run
from apps.dataflows.plans import plan_of
from apps.dataflows.replays import replay_run
from apps.dataflows.runs import retry_run, start_run
from apps.datasets.diagnostics import failed_rows
from apps.datasets.schemas import update_schema
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission
from apps.sources.accounts import source_errors
from apps.sources.selections import save_format
from forebay.engine.drift import widened

# How many failed rows decide the wider type.
_SAMPLE_ROWS = 50_000


@transaction.atomic
def add_column(run: Run, column: str, *, hashed: bool = False, actor: Actor) -> Run | None:
    """The run that follows finds its type, and adds it to the schema and mapping if it lands."""
    _check(run, column, run.new_columns, actor)
    actor.require(Permission.MANAGE_SCHEMAS, run.sandbox)
    run.dataflow.columns_to_add[column] = hashed
    save_change(actor, run.dataflow, detail=f"Add the column {column}", only=["columns_to_add"])
    return _again(run, actor)


@transaction.atomic
def ignore_column(run: Run, column: str, *, actor: Actor) -> None:
    _check(run, column, run.new_columns, actor)
    if column not in run.dataflow.known_columns:
        run.dataflow.known_columns.append(column)
    run.dataflow.columns_to_add.pop(column, None)
    save_change(
        actor,
        run.dataflow,
        detail=f"Leave out the column {column}",
        only=["known_columns", "columns_to_add"],
    )


@transaction.atomic
def accept_rename(run: Run, column: str, new_name: str, *, actor: Actor) -> Run | None:
    """Files may then have either name."""
    _check(run, column, run.vanished_columns, actor)
    _check(run, new_name, run.new_columns, actor)
    selection = run.dataflow.selection
    aliases = tuple((dict(selection.format.aliases) | {new_name: column}).items())
    save_format(selection, replace(selection.format, aliases=aliases), actor=actor)
    return _again(run, actor)


@transaction.atomic
def make_optional(run: Run, column: str, *, actor: Actor) -> Run | None:
    _check(run, column, run.vanished_columns, actor)
    selection = run.dataflow.selection
    optional = tuple(dict.fromkeys((*selection.format.optional_columns, column)))
    save_format(selection, replace(selection.format, optional_columns=optional), actor=actor)
    # A run that succeeded has already read it as null.
    return _again(run, actor) if run.status == Run.Status.FAILED else None


def widen_field(run: Run, field: str, *, actor: Actor) -> Run:
    _check(run, field, run.retyped_fields, actor)
    actor.require(Permission.MANAGE_SCHEMAS, run.sandbox)
    schema = run.dataflow.dataset.schema
    with source_errors():
        rows = (row for batch in run.batches for row in failed_rows(batch, actor=actor))
        at_fault = [
            row
            for row in islice(rows, _SAMPLE_ROWS)
            if any(error.get("field") == field for error in row["_errors"])
        ]
        if not at_fault:
            # With no values to go by it would become text, which cannot be undone.
            raise ValidationError(
                f"No row that failed on {field} is kept any more, so nothing shows what type it "
                "needs. If it still does not fit, change it in the schema."
            )
        definition = widened(schema.definition, plan_of(run.dataflow), field, at_fault)
    with transaction.atomic():
        update_schema(schema, definition, actor=actor)
        follow = retry_run if run.status == Run.Status.FAILED else replay_run
        return follow(run, actor=actor)


def _check(run: Run, name: str, reported: list[str] | dict[str, str], actor: Actor) -> None:
    actor.require(Permission.MANAGE_SOURCES, run.sandbox)
    run.dataflow = Dataflow.objects.get(pk=run.dataflow_id)
    if name not in reported:
        raise ValidationError("This run reported no such change.")


def _again(run: Run, actor: Actor) -> Run | None:
    if run.dataflow.selection.is_stream:
        return None
    if run.status != Run.Status.SUCCESS:
        return retry_run(run, actor=actor)
    if run.dataflow.selection.is_table:
        return start_run(run.dataflow, is_resync=True, actor=actor)
    loaded = run.dataflow.ledger.filter(input__batch__in=run.batches)
    # An earlier remedy may have loaded these versions again since.
    versions = set(loaded.values_list("path", "digest"))
    for entry in run.dataflow.ledger.filter(path__in=loaded.values("path")).exclude(input=None):
        if (entry.path, entry.digest) in versions:
            entry.is_stale = True
            entry.save()
    if run.dataflow.selection.is_upload:
        return None
    return start_run(run.dataflow, actor=actor)
