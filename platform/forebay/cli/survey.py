"""What `forebay ingest` reads of a source before it sets a dataflow up."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import ValidationError

from apps.sources.models import Selection
from apps.sources.selections import data_inputs
from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name, check_mapping
from forebay.engine.schema.parse import parse_schema
from forebay.engine.schema.settle import settle_format
from forebay.engine.schema.spelling import Question

_ANSWERS = {
    "date_order": "Say which with --date-order dmy or --date-order mdy.",
    "decimal_mark": 'Say which is the decimal mark with --decimal-mark "." or --decimal-mark ",".',
}

Progress = Callable[[int], None]


def infer_schema(
    selection: Selection, format: Format, rules: Any, progress: Progress, say: Callable[[str], None]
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
    return schema, settle(selection, found.format, schema, rules, None, progress)


def settle(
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
        rules = check_mapping(rules, root, columns) if rules else by_name(root, columns)
    except DefinitionError:
        return format  # Saving them says what is wrong.
    inputs = list(data_inputs(selection))
    format, questions = settle_format(inputs, Plan(schema, rules, format), progress)
    _ask(questions)
    return format


def _ask(questions: list[Question]) -> None:
    if questions:
        raise ValidationError(" ".join(f"{cause} {_ANSWERS[name]}" for name, cause in questions))
