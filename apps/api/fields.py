"""What request shapes are made of. DRF's own BooleanField, ListField and JSONField suit too."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from django.db.models import QuerySet
from django.http import QueryDict
from rest_framework import serializers

from apps.api.wire import LAST_MILLISECOND, Json, from_millis


class Shape(serializers.Serializer[Any]):
    """Ignores unknown keys, and takes null as absent unless the field allows it."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict):
            nullable = {name for name, field in self.fields.items() if field.allow_null}
            data = {key: each for key, each in data.items() if each is not None or key in nullable}
        return super().to_internal_value(data)


def shape(name: str, fields: Mapping[str, Any]) -> type[Shape]:
    """From a dict, since AEP has keys such as `$ref`. The name is its own in the document."""
    return type(name, (Shape,), dict(fields))


def validate(kind: type[Shape], data: Any, **context: Any) -> Json:
    serializer = kind(data=data, context=context)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def validate_query(kind: type[Shape], query: QueryDict, **context: Any) -> Json:
    lists = {
        name for name, each in kind().fields.items() if isinstance(each, serializers.ListField)
    }
    data = {name: values if name in lists else values[-1] for name, values in query.lists()}
    return validate(kind, data, **context)


class Text(serializers.CharField):
    """Kept exactly, since a tab may be a delimiter and a space part of a password."""

    def __init__(self, max_length: int = 10_000, **options: Any) -> None:
        super().__init__(max_length=max_length, **{"trim_whitespace": False, **options})


class Integer(serializers.IntegerField):
    def __init__(self, min_value: int = 0, max_value: int = 2**31 - 1, **options: Any) -> None:
        super().__init__(min_value=min_value, max_value=max_value, **options)


class Millis(Integer):
    """Milliseconds since 1970, which give a datetime."""

    unit = 1

    def __init__(self, **options: Any) -> None:
        super().__init__(0, LAST_MILLISECOND // self.unit, **options)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        number = super().run_validation(data)
        return None if number is None else from_millis(number * self.unit)


class Seconds(Millis):
    unit = 1000


class Iso(serializers.DateTimeField):
    """ISO 8601, in UTC unless it says otherwise."""

    def to_internal_value(self, value: Any) -> datetime:
        moment = super().to_internal_value(value)
        if not from_millis(0) <= moment <= from_millis(LAST_MILLISECOND):
            raise serializers.ValidationError("Give a time from 1970 to 2999.")
        return moment.astimezone(UTC)


class Choice(serializers.ChoiceField):
    """In any letter case. It gives the spelling that is listed."""

    def __init__(self, choices: Iterable[str], **options: Any) -> None:
        self.spellings = {each.lower(): each for each in choices}
        super().__init__(list(self.spellings.values()), **options)

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str) or data.lower() not in self.spellings:
            raise serializers.ValidationError(f"Use one of {', '.join(self.spellings.values())}.")
        return self.spellings[data.lower()]


class Reference(Text):
    """An id, which gives its row. `rows` is given the endpoint, with its sandbox in scope."""

    def __init__(
        self, rows: Callable[[Any], QuerySet[Any]], by: str = "public_id", **options: Any
    ) -> None:
        self.rows, self.by = rows, by
        super().__init__(300, **options)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        if not (key := super().run_validation(data)):
            return None
        row = self.rows(self.context["view"]).filter(**{self.by: key}).first()
        if row is None:
            raise serializers.ValidationError("There is nothing here with that id.")
        return row
