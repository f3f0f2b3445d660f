"""What `forebay ingest` reads of a source before it sets a dataflow up."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError

from apps.dataflows.models import Dataflow
from apps.datasets.models import Dataset
from apps.datasets.schemas import holds_data
from apps.sources.models import Selection
from apps.sources.selections import data_inputs, first_input
from forebay.cli.reporting import show_progress
from forebay.cli.request import Request
from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format, Input
from forebay.engine.formats.preview import source_columns
from forebay.engine.formats.propose import parse_format, propose_format
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name, check_mapping
from forebay.engine.schema.parse import parse_schema
from forebay.engine.schema.settle import settle_format
from forebay.engine.schema.spelling import Question

_PROPOSED = ("kind", "delimiter", "header_line")
_ANSWERS = {
    "date_order": "Say which with --date-order dmy or --date-order mdy.",
    "decimal_mark": 'Say which is the decimal mark with --decimal-mark "." or --decimal-mark ",".',
}

Progress = Callable[[int], None]


@dataclass(frozen=True)
class Reading:
    """What the source showed."""

    format: Format
    schema: Any = None  # None leaves the dataset's as it is.
    columns: list[str] | None = None
    is_inferred: bool = False


def read_source(
    request: Request,
    selection: Selection,
    dataflow: Dataflow | None,
    dataset: Dataset | None,
    is_settled: bool,
    progress: Progress,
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
    first = first_input(selection)
    format = propose_format(first, chosen | given)
    if not format.header_line and "header_line" not in given:
        say("The first row looks like data, so it is read as such. See --header-line.")
    elif format.header_line > 1 and "header_line" not in given:
        say(f"Lines above {format.header_line} are taken for titles, not read. See --header-line.")
    rules = request.mapping
    if (
        rules is None
        and dataflow
        and dataflow.mapping
        and not dataflow.mapping.mapping.is_automatic
    ):
        rules = dataflow.rules
    columns = _columns(first, format)
    is_provisional = dataflow and dataset and _is_provisional(dataset)
    if request.schema is None and (not dataset or is_provisional):
        schema, format = _infer_schema(selection, format, rules, progress)
        # A later file may have a column that the first lacks. It must not be left out.
        return Reading(format, schema, None if rules is None else columns, is_inferred=True)
    schema = dataset.schema.document if dataset and request.schema is None else request.schema
    format = _settle(selection, format, schema, rules, columns, progress)
    return Reading(format, request.schema, columns)


def _columns(first: Input, format: Format) -> list[str] | None:
    """Those that a mapping may name."""
    found = source_columns(first, format)
    others = (*(own for _, own in format.aliases), *format.optional_columns)
    return None if found is None else list(dict.fromkeys([*found, *others]))


def _is_provisional(dataset: Dataset) -> bool:
    """Whether its schema is only a guess from an earlier try, such as with the wrong delimiter."""
    schema = dataset.schema
    is_shared = schema.datasets.count() > 1 or dataset.targets.count() > 1
    return schema.is_inferred and not is_shared and not holds_data(schema)


def _infer_schema(
    selection: Selection, format: Format, rules: Any, progress: Progress
) -> tuple[Any, Format]:
    """The source's own schema or, if there are rules, the one that they make of it."""
    # Slow to import, and not needed where a schema is given.
    from forebay.engine.derive import derive_schema
    from forebay.engine.schema.infer import infer

    found = infer(list(data_inputs(selection)), format, progress)
    _ask(found.questions)
    for column, (kind, misfits) in found.near_misses.items():
        say(f"{column} is kept as text: all but {misfits:,} of its values are of type {kind}.")
    for column, note in found.notes.items():
        say(f"{column}: {note}")
    if rules is None:
        return found.schema, found.format
    # An expression may take numbers out of a column that is text.
    schema = derive_schema(rules, found.schema, format.kind)
    return schema, _settle(selection, found.format, schema, rules, None, progress)


def _settle(
    selection: Selection,
    format: Format,
    schema: Any,
    rules: Any,
    columns: list[str] | None,
    progress: Progress,
) -> Format:
    """With the date order and the decimal mark that a given schema's columns show."""
    try:
        root = parse_schema(schema)
        if rules:
            rules = check_mapping(rules, root, columns, is_table=selection.is_table)
        else:
            rules = by_name(root, columns)
    except DefinitionError:
        return format  # Saving them says what is wrong.
    inputs = list(data_inputs(selection))
    format, questions = settle_format(inputs, Plan(schema, rules, format), progress)
    _ask(questions)
    return format


def say(text: str) -> None:
    show_progress("")
    print(text, file=sys.stderr)


def _ask(questions: list[Question]) -> None:
    if questions:
        raise ValidationError(" ".join(f"{cause} {_ANSWERS[name]}" for name, cause in questions))
