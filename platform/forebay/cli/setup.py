"""Finds or makes the account, dataset and dataflow that `forebay ingest` describes."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.dataflows.models import Dataflow
from apps.dataflows.services import create_draft, publish, set_mapping, update_dataflow
from apps.datasets.installation import take_turn
from apps.datasets.models import Dataset
from apps.datasets.schemas import create_schema, update_schema
from apps.datasets.services import create_dataset, find_dataset
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.models import Sandbox
from apps.sources.accounts import connect
from apps.sources.models import Account, Selection
from apps.sources.selections import data_inputs, first_input, save_format
from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format
from forebay.engine.formats.preview import source_columns
from forebay.engine.formats.propose import parse_format, propose_format
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name, check_mapping
from forebay.engine.schema.parse import parse_schema
from forebay.engine.schema.settle import settle_format

_PROPOSED = ("kind", "delimiter", "header_line")


@dataclass(frozen=True)
class Request:
    """What is not given stays as an earlier call left it."""

    source: str
    dataset: str
    schema: Any
    mapping: Any
    format: dict[str, Any]
    settings: dict[str, Any]
    is_dry_run: bool


def set_up(
    request: Request, sandbox: Sandbox, actor: Actor, progress: Callable[[int], None]
) -> Dataflow:
    """Reads what it must of the source first, and then saves everything or nothing."""
    parse_format(request.format)
    account, path = _account(request.source, sandbox)
    dataset = find_dataset(request.dataset)
    dataflow = _continued(account, dataset)
    if dataflow:
        selection = dataflow.selection
    else:
        selection = Selection(
            sandbox=sandbox, account=account, path=connect(account).find(path).path
        )

    # Until something has loaded, nothing depends on what was proposed before.
    is_settled = bool(dataflow and dataflow.ledger.exclude(input=None).exists())
    definition, columns = request.schema, None
    if is_settled:
        format = parse_format(selection.format_settings | request.format)
    else:
        chosen = {k: v for k, v in selection.format_settings.items() if k not in _PROPOSED}
        format = propose_format(first_input(selection), chosen | request.format)
    if not dataset and definition is None:
        definition, format = _infer(selection, format, progress)
    if not is_settled or definition is not None:
        columns = source_columns(first_input(selection), format)
    if not is_settled and (dataset or request.schema is not None):
        schema = dataset.schema.definition if dataset and definition is None else definition
        rules = request.mapping or (dataflow.rules if dataflow and definition is None else None)
        format = _settle(selection, schema, rules, columns, format, progress)

    with transaction.atomic():
        # Another command may have made the same things while this one was reading.
        take_turn()
        account, _ = _account(request.source, sandbox)
        if account.pk is None:
            save_change(actor, account)
        dataset = _dataset(request, definition, sandbox, actor)
        dataflow = _continued(account, dataset)
        existed = dataflow is not None
        if dataflow:
            selection = dataflow.selection
        selection.account = account
        if selection.pk is None or format != selection.format:
            save_format(selection, format, actor=actor)
        dataflow = dataflow or create_draft(
            selection, f"{Path(path).name} to {dataset}", actor=actor
        )
        _map(dataflow, dataset, request, columns, is_settled, actor)
        known = None if is_settled else columns
        update_dataflow(dataflow, columns=known, actor=actor, **request.settings)
        if request.is_dry_run:
            # The objects in memory still describe what would have been saved.
            dataflow = _continued(account, dataset) or dataflow
            transaction.set_rollback(True)
            dataflow.pk = dataflow.pk if existed else None
    return dataflow


def _account(source: str, sandbox: Sandbox) -> tuple[Account, str]:
    """An account that reaches this source and nothing else, and the source's path in it."""
    if source.startswith("s3://"):
        bucket, _, key = source.removeprefix("s3://").partition("/")
        if not bucket:
            raise ValidationError("Name a bucket, as in s3://bucket/prefix.")
        kind, path = "s3", f"/{bucket}/{key}"
        settings = {"auth": "server", "bucket": bucket, "folder": key.strip("/")}
    elif scheme := re.match(r"\w+://", source):
        raise ValidationError(f"{scheme[0]} is not a kind of source. Give a path or s3://.")
    else:
        kind, path = "local", os.path.abspath(source)  # noqa: PTH100 (a link keeps its own name)
        if not Path(path).exists():
            raise ValidationError(f"There is no file or folder {source}.")
        settings = {"root": path}
    wanted = {"sandbox": sandbox, "kind": kind, "settings": settings, "is_trusted": True}
    name = (source if kind == "s3" else path)[-200:]
    return Account.objects.filter(**wanted).first() or Account(name=name, **wanted), path


def _continued(account: Account, dataset: Dataset | None) -> Dataflow | None:
    if account.pk is None or not dataset:
        return None
    flows = Dataflow.objects.filter(selection__account=account, target__dataset=dataset)
    return (
        flows.select_related(
            "mapping__mapping",
            "target__dataset__schema",
            "selection__account__sandbox__organisation",
        )
        .order_by("pk")
        .first()
    )


def _infer(
    selection: Selection, format: Format, progress: Callable[[int], None]
) -> tuple[Any, Format]:
    from forebay.engine.schema.infer import infer

    found = infer(list(data_inputs(selection)), format, progress)
    if found.questions:
        raise ValidationError(" ".join(found.questions))
    return found.schema, found.format


def _settle(
    selection: Selection,
    schema: Any,
    rules: Any,
    columns: list[str] | None,
    format: Format,
    progress: Callable[[int], None],
) -> Format:
    try:
        root = parse_schema(schema)
        rules = check_mapping(rules, root, columns) if rules else by_name(root, columns)
    except DefinitionError:
        return format  # Saving them says what is wrong.
    inputs = list(data_inputs(selection))
    format, questions = settle_format(inputs, Plan(schema, rules, format), progress)
    if questions:
        raise ValidationError(" ".join(questions))
    return format


def _dataset(request: Request, definition: Any, sandbox: Sandbox, actor: Actor) -> Dataset:
    dataset = find_dataset(request.dataset)
    if not dataset:
        schema = create_schema(sandbox, request.dataset, definition, actor=actor)
        return create_dataset(request.dataset, schema, actor=actor)
    if request.schema not in (None, dataset.schema.definition):
        update_schema(dataset.schema, request.schema, actor=actor)
    return dataset


def _map(
    dataflow: Dataflow,
    dataset: Dataset,
    request: Request,
    columns: list[str] | None,
    is_settled: bool,
    actor: Actor,
) -> None:
    rules, automatic = request.mapping, request.mapping is None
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
