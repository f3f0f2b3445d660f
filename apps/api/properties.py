"""`property=path==value` filters and `orderby`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q

from apps.api.wire import from_millis

_CONDITION = re.compile(r'([\w.]+)(?:(==|!=|<=|>=|<|>)("[^"]*"|.*?))?(?:,(?=[\w.]+[=!<>])|\Z)')
_LOOKUPS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}


@dataclass(frozen=True)
class Property:
    column: str
    parse: Callable[[str], Any] = str
    sortable: bool = False

    def condition(self, operator: str | None, text: str) -> Q:
        if not operator:
            return Q((f"{self.column}__isnull", False))
        value = self.parse(text)
        if self.parse is from_millis:
            # The wire has milliseconds and the database microseconds.
            before = Q((f"{self.column}__lt", value))
            after = Q((f"{self.column}__gte", value + timedelta(milliseconds=1)))
            options = {"<": before, "<=": ~after, ">": after, ">=": ~before, "!=": before | after}
            return options.get(operator, ~before & ~after)
        found = Q((f"{self.column}__{_LOOKUPS.get(operator, 'exact')}", value))
        return ~found if operator == "!=" else found


COMMON = {
    "id": Property("public_id"),
    "createdAt": Property("created_at", from_millis, sortable=True),
    "updatedAt": Property("updated_at", from_millis, sortable=True),
}


def parse_conditions(texts: Sequence[str], known: Mapping[str, Property]) -> Q:
    conditions = Q()
    for text in texts:
        position = 0
        while position < len(text):
            match = _CONDITION.match(text, position)
            if not match:
                raise ValidationError(
                    "property: write a path, one of == != < <= > >=, and a value."
                )
            path, operator, value = match.groups()
            if path not in known:
                raise ValidationError(f"property: {path} is not one of {', '.join(known)}.")
            try:
                conditions &= known[path].condition(operator, (value or "").strip('"'))
            except (ValueError, OverflowError):
                raise ValidationError(f"property: {path} cannot have that value.") from None
            position = match.end()
    return conditions


def parse_order(text: str, known: Mapping[str, Property]) -> tuple[str, bool]:
    """The column, and whether it descends."""
    # An unescaped + arrives as a space.
    path = re.sub(r"^([-+ ]|asc:|desc:)", "", text)
    if path not in known or not known[path].sortable:
        sortable = ", ".join(name for name, each in known.items() if each.sortable)
        raise ValidationError(f"orderby: use one of {sortable}.")
    return known[path].column, text.startswith(("-", "desc:"))
