"""A dataflow's row filter: an expression that is true for the rows to keep."""

from collections.abc import Sequence

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.mapping import check_mapping
from forebay.engine.prep.rules import Rule, blaming
from forebay.engine.prep.syntax import parse
from forebay.engine.prep.tree import Call, Literal
from forebay.engine.schema.fields import Field, Kind

_LABEL = "The row filter"
_KEEP = Field("keep", Kind.BOOLEAN)


def filter_rule(text: str) -> Rule:
    with blaming(_LABEL):
        # As a condition, so that null is false.
        condition = Call("iif", (parse(text), Literal(True), Literal(False)))
    return Rule(_LABEL, condition, True, (), (), _KEEP)


def check_filter(
    text: str, columns: Sequence[str] | None = None, *, is_table: bool = False
) -> None:
    """Raises DefinitionError, as for a calculated field."""
    rule = {"sourceType": "EXPRESSION", "source": text, "destination": _KEEP.name}
    try:
        check_mapping([rule], Field("", Kind.OBJECT, children=(_KEEP,)), columns, is_table=is_table)
    except DefinitionError as error:
        raise DefinitionError(f"{_LABEL}: {str(error).partition(': ')[2]}") from None
