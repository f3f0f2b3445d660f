"""Does for an assembled dataflow what a person does in the wizard, until its first rows land."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from django.db import transaction

from apps.dataflows.increments import has_loaded
from apps.dataflows.models import Dataflow
from apps.dataflows.services import set_mapping
from apps.orgs.actors import FOREBAY
from apps.sources.selections import save_format
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.formats.base import Format, Input
from forebay.engine.formats.preview import source_columns
from forebay.engine.formats.propose import propose_format
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name, check_mapping
from forebay.engine.schema.settle import settle_format

_ANSWERS = {
    "date_order": "Set data.properties.dateOrder of the source connection to dmy or mdy.",
    "decimal_mark": 'Set data.properties.decimalMark of the source connection to "." or ",".',
}


def settled(
    dataflow: Dataflow, plan: Plan, inputs: Sequence[Input], touch: Callable[[], None]
) -> Plan:
    """With the format that the inputs prove. Raises if loading them would rest on a guess."""
    if not _is_unsettled(dataflow):
        return plan
    format, columns = plan.format, None
    if not dataflow.selection.is_table:
        if not (found := _propose(dataflow, inputs)):
            return plan
        format, columns = found
    plan = replace(plan, format=format)
    if columns is not None and dataflow.mapping and dataflow.mapping.mapping.is_automatic:
        plan = replace(plan, mapping=_by_name(dataflow, format, columns))
    format, questions = settle_format(inputs, plan, lambda _: touch())
    if questions:
        asked = " ".join(f"{each.cause} {_ANSWERS[each.setting]}" for each in questions)
        raise LoadError(Code.MAPPING, f"{asked} Nothing was loaded.")
    return replace(plan, format=format)


@transaction.atomic
def keep_settled(dataflow: Dataflow, plan: Plan) -> None:
    """For the runs that follow."""
    if not _is_unsettled(dataflow):
        return
    now = Dataflow.objects.select_for_update(no_key=True).get(pk=dataflow.pk)
    selection = dataflow.selection
    if (now.mapping_id, now.selection.revision) != (dataflow.mapping_id, selection.revision):
        raise LoadError(Code.MAPPING, "The dataflow was changed as it started.", passing=True)
    if plan.format != selection.format:
        save_format(selection, plan.format, actor=FOREBAY)
    if plan.mapping != dataflow.rules:
        set_mapping(now, plan.mapping, automatic=True, actor=FOREBAY)
        dataflow.mapping = now.mapping


def _is_unsettled(dataflow: Dataflow) -> bool:
    return bool(dataflow.origin_id) and not has_loaded(dataflow)


def _propose(dataflow: Dataflow, inputs: Sequence[Input]) -> tuple[Format, list[str] | None] | None:
    """From the first file that can be read. The load reports those that cannot."""
    assert dataflow.origin
    own = dataflow.selection.format
    learnt = {name: getattr(own, name) for name in ("aliases", "optional_columns", "time_zone")}
    for source in inputs:
        try:
            format = propose_format(source, dataflow.origin.format_settings | learnt)
            return format, source_columns(source, format)
        except DefinitionError as error:
            raise LoadError(Code.MAPPING, str(error)) from error
        except LoadError as error:
            if error.code in (Code.SOURCE, Code.CHANGED_FILE):
                raise
    return None


def _by_name(dataflow: Dataflow, format: Format, columns: list[str]) -> list[dict[str, str]]:
    root = dataflow.dataset.schema.root
    others = (*(own for _, own in format.aliases), *format.optional_columns)
    columns = list(dict.fromkeys([*columns, *others]))
    try:
        if not (rules := by_name(root, columns)):
            raise DefinitionError("No column is named like a field of the schema.")
        return check_mapping(rules, root, columns)
    except DefinitionError as error:
        message = f"The columns cannot be mapped by name. {error} Give the dataflow a mapping."
        raise LoadError(Code.MAPPING, message) from error
