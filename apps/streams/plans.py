"""What a stream's next landing will do with its messages."""

from copy import copy
from dataclasses import replace

from apps.dataflows.models import Dataflow, MappingVersion
from apps.dataflows.plans import plan_of
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name


def stream_plan(dataflow: Dataflow) -> Plan:
    """Raises LoadError if the mapping no longer fits. One that goes by name follows the schema."""
    assert dataflow.mapping
    if dataflow.mapping.mapping.is_automatic:
        rules, mapped = dataflow.rules, {_top(rule) for rule in dataflow.rules}
        fields = by_name(dataflow.dataset.schema.root, None)
        rules += [rule for rule in fields if _top(rule) not in mapped]
        dataflow = copy(dataflow)
        dataflow.mapping = MappingVersion(rules=rules)
    plan = plan_of(dataflow)
    # A sender cannot be asked for a message again, so its failed rows are always kept.
    format = replace(plan.format, kind="json", encoding="utf-8")
    return replace(plan, format=format, diagnostics=True)


def _top(rule: dict[str, str]) -> str:
    return rule["destination"].partition(".")[0].partition("[")[0]
