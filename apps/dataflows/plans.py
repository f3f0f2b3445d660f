"""What a dataflow's next run will do with its rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from django.core.exceptions import ValidationError

from apps.dataflows.increments import has_loaded
from apps.dataflows.models import Dataflow
from apps.dataflows.services import set_mapping
from apps.datasets.schemas import update_schema
from apps.orgs.actors import FOREBAY
from apps.sources.selections import save_format
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.extension import Extension, find_extension, merged
from forebay.engine.formats.base import Input
from forebay.engine.formats.columns import fold
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name, check_mapping
from forebay.engine.schema.fields import show_path


def plan_of(dataflow: Dataflow) -> Plan:
    schema, rules, format = dataflow.dataset.schema, dataflow.rules, dataflow.selection.format
    if dataflow.selection.is_stream:
        format = replace(format, kind="json", encoding="utf-8")
    if stores_as_sent(dataflow):
        mapped = set(map(_top, rules))
        rules = rules + [rule for rule in by_name(schema.root, None) if _top(rule) not in mapped]
        format = replace(format, rejects_unknown=True)
    try:
        check_mapping(rules, schema.root, is_table=dataflow.selection.is_table)
    except DefinitionError as error:
        raise LoadError(Code.MAPPING, f"The mapping no longer fits the schema. {error}") from error
    return with_settings(Plan(schema.document, rules, format), dataflow)


def stores_as_sent(dataflow: Dataflow) -> bool:
    """A stream with no mapping of its own follows its schema, and rejects any other field."""
    is_automatic = dataflow.mapping is not None and dataflow.mapping.mapping.is_automatic
    return is_automatic and dataflow.selection.is_stream


def _top(rule: dict[str, str]) -> str:
    return rule["destination"].partition(".")[0].partition("[")[0]


def with_settings(plan: Plan, dataflow: Dataflow) -> Plan:
    return replace(
        plan,
        # Rows are never set aside without a way to see them.
        diagnostics=dataflow.diagnostics
        or bool(dataflow.error_threshold)
        or dataflow.selection.is_stream,
        row_filter=dataflow.row_filter,
        allows_warnings=dataflow.allows_warnings,
        key=dataflow.dataset.key if dataflow.target else plan.key,
    )


def unknown_columns(dataflow: Dataflow, unread: Iterable[str]) -> list[str]:
    """Those that nobody has chosen to leave out."""
    # A header may be known as it is written, and reported as a path with its dots escaped.
    known = {fold(each) for name in dataflow.known_columns for each in (name, show_path((name,)))}
    return sorted(name for name in unread if fold(name) not in known)


def has_baseline(dataflow: Dataflow) -> bool:
    """Whether a column that is not mapped or known can be taken for a new one.

    A nested source shows all that it has only once it has been read.
    """
    if dataflow.mapping and dataflow.mapping.mapping.is_automatic:
        return True
    return has_loaded(dataflow)


def extension_for(
    dataflow: Dataflow, plan: Plan, inputs: Sequence[Input], touch: Callable[[], None]
) -> Extension | None:
    """The columns that this run is to add: those asked for, and new ones if it adds them itself."""
    by_itself = dataflow.adds_new_columns and has_baseline(dataflow)
    if not by_itself and not dataflow.columns_to_add:
        return None
    return find_extension(
        plan,
        inputs,
        asked=dataflow.columns_to_add,
        others=(lambda name: bool(unknown_columns(dataflow, [name]))) if by_itself else None,
        progress=lambda _: touch(),
    )


def extend(dataflow: Dataflow, extension: Extension) -> None:
    """Saves an extension, in the commit of the batch that was loaded with it."""
    dataflow = Dataflow.objects.get(pk=dataflow.pk)
    assert dataflow.mapping
    schema, selection = dataflow.dataset.schema, dataflow.selection
    for name in extension.columns:
        dataflow.columns_to_add.pop(name, None)
    dataflow.save(update_fields=["columns_to_add"])
    try:
        update_schema(schema, merged(schema.definition, extension.fields), actor=FOREBAY)
        automatic = dataflow.mapping.mapping.is_automatic
        set_mapping(dataflow, dataflow.rules + extension.rules, automatic=automatic, actor=FOREBAY)
    except ValidationError as error:
        message = f"The new columns could not be added. {' '.join(error.messages)}"
        raise LoadError(Code.MAPPING, message, passing=True) from error
    save_format(selection, extension.of_format(selection.format), actor=FOREBAY)
