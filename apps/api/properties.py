"""`property=path==value` filters and `orderby`, on rows of the database or on wire forms."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from django.db.models import Q, QuerySet

from apps.api.errors import Refusal
from apps.api.wire import from_millis

# The most rows that a condition is tested on outside the database.
MOST_SCANNED = 20_000
MOST_CONDITIONS, MOST_CHARACTERS = 20, 1000

_PATH = r"[\w.:@$/-]+"
_CONDITION = re.compile(
    rf'({_PATH})(?:(==|!=|<=|>=|<|>|~)("[^"]*"|.*?)(?:,(?={_PATH}(?:[=!]=|[<>~]))|\Z)|,|\Z)', re.S
)
_LOOKUPS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "eq"}


def whole(text: str) -> int:
    if abs(number := int(text)) >= 2**63:
        raise ValueError
    return number


def boolean(text: str) -> bool:
    return bool(("false", "true").index(text.lower()))


def from_iso(text: str) -> datetime:
    # An unescaped + arrives as a space.
    moment = datetime.fromisoformat(re.sub(r"(T\S+) ", r"\1+", text))
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Property:
    """A column, or a path into a wire form with `__` between its keys."""

    column: str
    parse: Callable[[str], Any] = str
    # Only a column that is never null.
    sortable: bool = False
    # A JSON array, or a relation to many rows: == means "contains".
    many: bool = False
    any_case: bool = False


@dataclass(frozen=True)
class Condition:
    on: Property
    operator: str | None
    value: Any

    def query(self) -> Q:
        column, value = self.on.column, self.value
        if not self.operator:
            return Q((f"{column}__isnull", False))
        if isinstance(value, datetime):
            # The wire has milliseconds and the database microseconds.
            before = Q((f"{column}__lt", value))
            after = Q((f"{column}__gte", value + timedelta(milliseconds=1)))
            known = Q((f"{column}__isnull", False))
            options = {"<": before, "<=": ~after, ">": after, ">=": ~before, "!=": before | after}
            return known & options.get(self.operator, ~before & ~after)
        same = "iexact" if self.on.any_case else "exact"
        lookup = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}.get(self.operator, same)
        found = Q((f"{column}__{lookup}", value))
        return ~found if self.operator == "!=" else found

    def select(self, pairs: Sequence[tuple[Any, Any]]) -> set[Any]:
        """The keys, of these pairs of a key and a value, that meet it."""
        flat = [
            (key, each)
            for key, value in pairs
            for each in (value if isinstance(value, list) else [value])
            if each is not None
        ]
        met = self._test([value for _, value in flat])
        keys = {key for (key, _), is_met in zip(flat, met, strict=True) if is_met}
        return {key for key, _ in pairs} - keys if self.operator == "!=" else keys

    def _test(self, values: list[Any]) -> list[bool]:
        if not self.operator:
            return [True] * len(values)
        if self.operator == "~":
            # RE2 takes linear time on any pattern, which Python and the databases do not. The
            # added text makes it check the pattern even when there is no row.
            texts = pa.array([*map(str, values), ""])
            try:
                met = pc.match_substring_regex(texts, self.value, ignore_case=self.on.any_case)
            except pa.ArrowInvalid:
                raise Refusal(400, "property: That is no regular expression of RE2.") from None
            return list(met.to_pylist()[:-1])
        compare, wanted = getattr(operator, _LOOKUPS[self.operator]), self.value
        if isinstance(wanted, str):
            fold = str.lower if self.on.any_case else str
            return [compare(fold(str(each)), fold(wanted)) for each in values]
        return [compare(each, wanted) for each in values]


COMMON = {
    "id": Property("public_id"),
    "createdAt": Property("created_at", from_millis, sortable=True),
    "updatedAt": Property("updated_at", from_millis, sortable=True),
}


def parse_conditions(texts: Sequence[str], known: Mapping[str, Property]) -> list[Condition]:
    conditions = []
    for path, sign, text in (found for each in texts for found in _split(each)):
        if path not in known:
            raise Refusal(400, f"property: {path} is not one of {', '.join(known)}.")
        text = (text or "").strip('"')
        if sign == "~" and known[path].parse is not str:
            raise Refusal(400, f"property: {path} is not free text, so ~ does not apply.")
        try:
            condition = Condition(known[path], sign, known[path].parse(text) if sign else None)
            condition.query()
        except (ValueError, OverflowError):
            raise Refusal(400, f"property: {path} cannot have that value.") from None
        conditions.append(condition)
        if len(conditions) > MOST_CONDITIONS:
            raise Refusal(400, f"property: Give at most {MOST_CONDITIONS} conditions.")
    return conditions


def _split(text: str) -> Iterator[tuple[str, str | None, str | None]]:
    if len(text) > MOST_CHARACTERS:
        raise Refusal(400, f"property: Use at most {MOST_CHARACTERS:,} characters.")
    position = 0
    while position < len(text):
        if not (match := _CONDITION.match(text, position)):
            raise Refusal(400, "property: Write a path, one of == != < <= > >= ~, and a value.")
        yield match[1], match[2], match[3]
        position = match.end()


def filter_rows(rows: QuerySet[Any], conditions: Sequence[Condition]) -> QuerySet[Any]:
    scanned = [each for each in conditions if each.on.many or each.operator == "~"]
    rows = narrowed = rows.filter(*(each.query() for each in conditions if each not in scanned))
    kept: list[set[Any]] = []
    for each in scanned:
        values = narrowed.prefetch_related(None).order_by().values_list("pk", each.on.column)
        if len(pairs := list(values[: MOST_SCANNED + 1])) > MOST_SCANNED:
            why = f"~ and arrays are tested on at most {MOST_SCANNED:,} resources."
            raise Refusal(400, f"property: {why} Add a condition that leaves fewer.")
        kept.append(each.select(pairs))
    return rows.filter(pk__in=set.intersection(*kept)) if kept else rows


def filter_forms(forms: Sequence[Any], conditions: Sequence[Condition]) -> list[Any]:
    for each in conditions:
        kept = each.select([(n, value_at(form, each.on.column)) for n, form in enumerate(forms)])
        forms = [form for n, form in enumerate(forms) if n in kept]
    return list(forms)


def value_at(form: Any, path: str) -> Any:
    for key in path.split("__"):
        form = form.get(key) if isinstance(form, Mapping) else None
    return form


def parse_order(text: str, known: Mapping[str, Property]) -> tuple[str, bool]:
    """The column, and whether it descends."""
    # An unescaped + arrives as a space.
    path = re.sub(r"^([-+ ]|asc:|desc:)", "", text)
    if path not in known or not known[path].sortable:
        sortable = ", ".join(name for name, each in known.items() if each.sortable)
        raise Refusal(400, f"orderby: Use one of {sortable}.")
    return known[path].column, text.startswith(("-", "desc:"))
