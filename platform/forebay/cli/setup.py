"""Saves the account, dataset and dataflow that `forebay ingest` describes."""

from dataclasses import replace

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.dataflows import increments
from apps.dataflows.models import Dataflow
from apps.dataflows.services import create_draft, publish, set_mapping, update_dataflow
from apps.datasets.installation import take_turn
from apps.datasets.models import Dataset
from apps.datasets.schemas import create_schema, update_schema
from apps.datasets.services import create_dataset, find_dataset, set_key
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.models import Sandbox
from apps.sources.accounts import check_account
from apps.sources.models import Selection
from apps.sources.selections import save_format
from apps.sources.tables import choose_rows, describe, key_of, try_rows
from forebay.cli.places import Place, account_for, find_table
from forebay.cli.request import Request
from forebay.cli.survey import Progress, Reading, read_source, say
from forebay.connectors.tables import TableInfo
from forebay.engine.formats.propose import parse_format
from forebay.engine.prep.mapping import by_name


def set_up(request: Request, sandbox: Sandbox, actor: Actor, progress: Progress) -> Dataflow:
    """Reads what it must of the source first, and then saves everything or nothing."""
    parse_format(request.format)
    place, dataset = account_for(request.source, sandbox), find_dataset(request.dataset)
    if place.account.is_database:
        place = find_table(place, request.table, dataset)
    dataflow = place.dataflow_into(dataset)
    selection = dataflow.selection if dataflow else place.selection()
    selection.account = place.account
    # Until something has loaded, nothing depends on what was proposed before.
    is_settled = bool(dataflow and increments.has_loaded(dataflow))
    rows = {"columns": selection.columns, "condition": selection.condition}
    if rows | request.rows != rows:
        try_rows(selection, **rows | request.rows, actor=actor)
    table = describe(selection, actor=actor) if selection.is_table and not is_settled else None
    reading = read_source(request, selection, dataflow, dataset, is_settled, progress)

    with transaction.atomic():
        # Another command may have made the same things while this one was reading.
        take_turn()
        place = replace(account_for(request.source, sandbox), path=place.path)
        if place.is_changed:
            save_change(actor, place.account)
        is_new = find_dataset(request.dataset) is None
        dataset = _dataset(request.dataset, reading, sandbox, actor)
        dataflow = place.dataflow_into(dataset)
        existed = dataflow is not None
        selection = _saved(dataflow.selection if dataflow else selection, selection, place, actor)
        if selection.pk is None or reading.format != selection.format:
            save_format(selection, reading.format, actor=actor)
        dataflow = dataflow or create_draft(selection, f"{place.name} to {dataset}", actor=actor)
        _map(dataflow, dataset, request, reading, is_settled, actor)
        known = None if is_settled else reading.columns
        update_dataflow(dataflow, columns=known, actor=actor, **request.settings)
        _set_loading(dataflow, request, table if is_new else None, actor)
        if request.is_dry_run:
            # The objects in memory go on describing what would have been saved.
            dataflow = place.dataflow_into(dataset) or dataflow
            transaction.set_rollback(True)
            dataflow.pk = dataflow.pk if existed else None
    if table and not existed:
        advice = check_account(place.account, actor=actor)
        for line in (*advice, *increments.delta_advice(table, dataflow.delta_column)):
            say(line)
    return dataflow


def _saved(selection: Selection, asked: Selection, place: Place, actor: Actor) -> Selection:
    """With the account and the rows that this call asks for."""
    is_moved = selection.pk and selection.account_id != place.account.pk
    selection.account = place.account
    if is_moved:
        save_change(actor, selection)
    if (selection.columns, selection.condition) != (asked.columns, asked.condition):
        choose_rows(selection, asked.columns, asked.condition, actor=actor)
    return selection


def _set_loading(
    dataflow: Dataflow, request: Request, keyed_like: TableInfo | None, actor: Actor
) -> None:
    dataset, key = dataflow.dataset, request.key
    if key is None and keyed_like:
        key = key_of(keyed_like, dataflow.rules, dataset.schema.root)
    if key is not None and key != dataset.key:
        set_key(dataset, key, actor=actor)
    increments.set_loading(dataflow, actor=actor, **request.loading)
    if "look_back" in request.loading and not dataflow.delta_column:
        raise ValidationError("--look-back needs a --delta-column.")
    if request.loading.get("removes_deleted") and not (dataset.key or dataflow.is_reload):
        raise ValidationError("--remove-deleted needs a --key, by which to find the deleted rows.")


def _dataset(name: str, reading: Reading, sandbox: Sandbox, actor: Actor) -> Dataset:
    dataset, inferred = find_dataset(name), reading.is_inferred
    if not dataset:
        schema = create_schema(sandbox, name, reading.schema, inferred=inferred, actor=actor)
        return create_dataset(name, schema, actor=actor)
    if reading.schema not in (None, dataset.schema.definition):
        update_schema(dataset.schema, reading.schema, inferred=inferred, actor=actor)
    return dataset


def _map(
    dataflow: Dataflow,
    dataset: Dataset,
    request: Request,
    reading: Reading,
    is_settled: bool,
    actor: Actor,
) -> None:
    rules, automatic, columns = request.mapping, request.mapping is None, reading.columns
    if automatic:
        if dataflow.mapping and not dataflow.mapping.mapping.is_automatic:
            return
        if is_settled and request.schema is None:
            return
        # Once rows have loaded, a mapped column that vanishes must fail the run.
        kept = dataflow.rules if is_settled else []
        named = by_name(dataset.schema.root, columns)
        rules = list({rule["destination"]: rule for rule in (*named, *kept)}.values())
        if not rules:
            raise ValidationError(
                f"No column of the source is named like a field of {dataset}. Give a --mapping, "
                "or check --delimiter."
            )
    # A file that lacks a column which loaded before is for the run to report.
    columns = None if is_settled else columns
    if dataflow.is_draft:
        publish(dataflow, dataset, rules, columns=columns, automatic=automatic, actor=actor)
    else:
        set_mapping(dataflow, rules, columns=columns, automatic=automatic, actor=actor)
