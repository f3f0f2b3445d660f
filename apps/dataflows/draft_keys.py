"""From the source columns that identify a row to the fields of a new dataset's key."""

from collections.abc import Mapping, Sequence

from django.core.exceptions import ValidationError

from apps.orgs.actors import Actor
from apps.sources.accounts import source_errors
from apps.sources.models import Selection
from apps.sources.tables import describe
from forebay.engine.keys import Key
from forebay.engine.prep.rules import parse_rules
from forebay.engine.prep.tree import Call, Node, Reference, show_steps
from forebay.engine.schema.declared import exact_copies
from forebay.engine.schema.fields import Field, show_path


def key_fields(
    selection: Selection,
    columns: Sequence[str],
    rules: Sequence[Mapping[str, str]],
    root: Field,
    *,
    actor: Actor,
) -> list[str]:
    """Each column, as `show_path` spells it, must be copied to a field or hashed into one."""
    if not columns:
        return []
    with source_errors():
        parsed = parse_rules(rules, root)
        found = [(_hashed(rule.source), rule.path) for rule in parsed]
        if not selection.is_table:
            found = [(rule.source, rule.path) for rule in parsed] + found
        held = [
            (show_steps(source.steps), show_path(path))
            for source, path in found
            if isinstance(source, Reference)
        ]
        if selection.is_table:
            copies = exact_copies(describe(selection, actor=actor).columns, rules, root)
            held = [(show_path((each.name,)), field) for each, field in copies.items()] + held
        key = list(dict.fromkeys(_field_of(column, held) for column in columns))
        Key(key, root)
    return key


def _hashed(node: Node) -> Node | None:
    if not (isinstance(node, Call) and node.name == "sha256"):
        return None
    while isinstance(node, Call) and node.name in ("sha256", "lower", "trim"):
        node = node.arguments[0]
    return node


def _field_of(column: str, held: list[tuple[str, str]]) -> str:
    same = [field for name, field in held if name == column]
    alike = [field for name, field in held if name.lower().split() == column.lower().split()]
    if not (same or alike):
        raise ValidationError(
            f"The key column {column} is not loaded as it is. "
            "Keep it in the mapping, or choose another key in the details."
        )
    return (same or alike)[0]
