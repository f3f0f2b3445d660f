"""Finds or makes the account, dataset and dataflow that `forebay ingest` describes."""

import os
import re
import sys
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
from apps.datasets.schemas import create_schema, holds_data, update_schema
from apps.datasets.services import create_dataset, find_dataset
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.models import Sandbox
from apps.sources.accounts import connect
from apps.sources.models import Account, Selection
from apps.sources.selections import first_input, save_format
from forebay.cli import survey
from forebay.cli.reporting import show_progress
from forebay.engine.formats.base import Format
from forebay.engine.formats.preview import source_columns
from forebay.engine.formats.propose import parse_format, propose_format
from forebay.engine.prep.mapping import by_name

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


@dataclass(frozen=True)
class Reading:
    """What the source showed."""

    format: Format
    schema: Any = None  # None leaves the dataset's as it is.
    columns: list[str] | None = None
    is_inferred: bool = False


def set_up(
    request: Request, sandbox: Sandbox, actor: Actor, progress: Callable[[int], None]
) -> Dataflow:
    """Reads what it must of the source first, and then saves everything or nothing."""
    parse_format(request.format)
    account, path = _account(request.source, sandbox)
    dataset = find_dataset(request.dataset)
    dataflow = _continued(account, path, dataset)
    if dataflow:
        selection = dataflow.selection
    else:
        found = connect(account).find(path)
        selection = Selection(sandbox=sandbox, account=account, path=found.path)
    # Until something has loaded, nothing depends on what was proposed before.
    is_settled = bool(dataflow and dataflow.ledger.exclude(input=None).exists())
    reading = _read(request, selection, dataflow, dataset, is_settled, progress)

    with transaction.atomic():
        # Another command may have made the same things while this one was reading.
        take_turn()
        account, _ = _account(request.source, sandbox)
        if account.pk is None:
            save_change(actor, account)
        dataset = _dataset(request.dataset, reading, sandbox, actor)
        dataflow = _continued(account, path, dataset)
        existed = dataflow is not None
        selection = dataflow.selection if dataflow else selection
        selection.account = account
        if selection.pk is None or reading.format != selection.format:
            save_format(selection, reading.format, actor=actor)
        name = f"{Path(path).name} to {dataset}"
        dataflow = dataflow or create_draft(selection, name, actor=actor)
        _map(dataflow, dataset, request, reading, is_settled, actor)
        known = None if is_settled else reading.columns
        update_dataflow(dataflow, columns=known, actor=actor, **request.settings)
        if request.is_dry_run:
            # The objects in memory go on describing what would have been saved.
            dataflow = _continued(account, path, dataset) or dataflow
            transaction.set_rollback(True)
            dataflow.pk = dataflow.pk if existed else None
    return dataflow


def _read(
    request: Request,
    selection: Selection,
    dataflow: Dataflow | None,
    dataset: Dataset | None,
    is_settled: bool,
    progress: survey.Progress,
) -> Reading:
    stored = selection.format_settings
    given = request.format | {
        name: tuple(dict.fromkeys([*getattr(selection.format, name), *request.format[name]]))
        for name in ("aliases", "optional_columns")
        if name in request.format
    }
    if is_settled:
        format = parse_format(stored | given)
        if request.schema is None:
            return Reading(format)
        return Reading(format, request.schema, source_columns(first_input(selection), format))

    chosen = {name: value for name, value in stored.items() if name not in _PROPOSED}
    format = propose_format(first_input(selection), chosen | given)
    if not format.header_line and "header_line" not in given:
        _say("The first row looks like data, so it is read as such. See --header-line.")
    elif format.header_line > 1 and "header_line" not in given:
        _say(f"Lines above {format.header_line} are taken for titles, not read. See --header-line.")
    rules = request.mapping
    if (
        rules is None
        and dataflow
        and dataflow.mapping
        and not dataflow.mapping.mapping.is_automatic
    ):
        rules = dataflow.rules
    columns = _columns(selection, format)
    is_provisional = dataflow and dataset and _is_provisional(dataset)
    if request.schema is None and (not dataset or is_provisional):
        schema, format = survey.infer_schema(selection, format, rules, progress, _say)
        # A later file may have a column that the first lacks. It must not be left out.
        return Reading(format, schema, None if rules is None else columns, is_inferred=True)
    schema = dataset.schema.document if dataset and request.schema is None else request.schema
    format = survey.settle(selection, format, schema, rules, columns, progress)
    return Reading(format, request.schema, columns)


def _columns(selection: Selection, format: Format) -> list[str] | None:
    """Those that a mapping may name."""
    found = source_columns(first_input(selection), format)
    others = (*(own for _, own in format.aliases), *format.optional_columns)
    return None if found is None else list(dict.fromkeys([*found, *others]))


def _is_provisional(dataset: Dataset) -> bool:
    """Whether its schema is only a guess from an earlier try, such as with the wrong delimiter."""
    schema = dataset.schema
    is_shared = schema.datasets.count() > 1 or dataset.targets.count() > 1
    return schema.is_inferred and not is_shared and not holds_data(schema)


def _say(text: str) -> None:
    show_progress("")
    print(text, file=sys.stderr)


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


def _continued(account: Account, path: str, dataset: Dataset | None) -> Dataflow | None:
    if account.pk is None or not dataset:
        return None
    flows = Dataflow.objects.filter(
        selection__account=account,
        selection__path__in=[path.rstrip("/"), f"{path.rstrip('/')}/"],
        target__dataset=dataset,
    )
    related = ("mapping__mapping", "target__dataset__schema", "selection__account__sandbox")
    return flows.select_related(*related).order_by("pk").first()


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
