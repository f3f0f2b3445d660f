"""What becomes of an uploaded batch's rows, with a mapping or by their fields' names."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from apps.datasets.models import Batch
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.formats.base import Format, Input
from forebay.engine.formats.preview import source_columns
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name, check_mapping
from forebay.engine.schema.fields import EACH, Field
from forebay.engine.schema.settle import settle_format

Rules = list[dict[str, str]]

_ANSWERS = {
    "date_order": "Send the batch again with inputFormat.dateOrder set to dmy or mdy.",
    "decimal_mark": 'Send the batch again with inputFormat.decimalMark set to "." or ",".',
}


def plan_of_upload(
    batch: Batch, rules: Rules | None, inputs: Sequence[Input], touch: Callable[[], None]
) -> Plan:
    """With today's schema, and with the settings that the files prove."""
    if rules:
        plan = _mapped(batch, rules)
    else:
        plan = _named(batch, _columns(inputs, batch.plan.format, touch))
        if not plan.mapping:
            raise LoadError(
                Code.UNKNOWN_FIELD,
                "No column has the name of a field of the schema. Check the header and "
                "inputFormat.delimiter, or name a mapping set in the batch's tags.",
            )
    lenient = replace(plan, format=replace(plan.format, rejects_unknown=False))
    format, questions = settle_format(inputs, lenient, lambda _: touch())
    if questions:
        raise LoadError(Code.TYPE, " ".join(f"{why} {_ANSWERS[name]}" for name, why in questions))
    return replace(plan, format=replace(format, rejects_unknown=not rules))


def plan_of_replay(origin: Batch, rules: Rules | None) -> Plan:
    """A field that the schema has gained may be in the rows that were rejected for it."""
    if rules:
        return _mapped(origin, rules)
    format, root = origin.plan.format, origin.dataset.schema.root
    if format.kind == "json":
        return _named(origin, None)
    return _named(origin, [*format.optional_columns, *_possible_columns(root, format)])


def _mapped(batch: Batch, rules: Rules) -> Plan:
    schema = batch.dataset.schema
    try:
        check_mapping(rules, schema.root)
    except DefinitionError as error:
        raise LoadError(Code.MAPPING, f"The mapping does not fit the schema. {error}") from error
    return replace(batch.plan, schema=schema.document, mapping=rules, key=batch.dataset.key)


def _named(batch: Batch, columns: list[str] | None) -> Plan:
    schema, plan = batch.dataset.schema, batch.plan
    # Each file has the columns that it has. A row that lacks a required one fails by itself.
    format = replace(plan.format, optional_columns=tuple(columns or ()), rejects_unknown=True)
    rules = by_name(schema.root, columns)
    return replace(
        plan, schema=schema.document, mapping=rules, format=format, key=batch.dataset.key
    )


def _columns(
    inputs: Sequence[Input], format: Format, touch: Callable[[], None]
) -> list[str] | None:
    if format.kind == "json":
        return None
    found: dict[str, None] = {}
    for source in inputs:
        touch()
        found |= dict.fromkeys(source_columns(source, format) or ())
    return list(found)


def _possible_columns(root: Field, format: Format) -> list[str]:
    """A Parquet file holds an object in one column, unless it was seen to use dotted names."""
    dotted = {name.partition(".")[0] for name in format.optional_columns if "." in name}
    whole = [f.name for f in root.children if format.kind == "parquet" and f.name not in dotted]
    leaves = (path for path, field in root.walk() if not field.members and EACH not in path)
    return [*whole, *map(".".join, leaves)]
