"""What the portal's forms share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from django import forms
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest


class Form(forms.Form):
    # A field that applies only while another has one of some values: {"role": "auth=role"}.
    conditions: dict[str, str] = {}

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shows a service's refusal on the form, beside its field if it has one here."""
        try:
            yield
        except PermissionDenied as error:
            self.add_error(None, str(error))
        except ValidationError as error:
            found = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
            for name, problems in found.items():
                self.add_error(name if name in self.fields else None, ValidationError(problems))

    def offer(self, name: str, choices: list[tuple[str, str]]) -> None:
        cast(forms.ChoiceField, self.fields[name]).choices = choices

    def applies(self, name: str) -> bool:
        other, _, values = self.conditions[name].partition("=")
        value = self.cleaned_data.get(other)
        return ("on" if value is True else value) in values.split(",")

    def require_where_they_apply(self, *names: str) -> None:
        for name in names:
            if name in self.fields and self.applies(name):
                if self.cleaned_data.get(name, "refused") in (None, ""):
                    self.add_error(name, "This field is required.")
            else:
                self.errors.pop(name, None)
                self.cleaned_data[name] = None


class NameForm(Form):
    name = forms.CharField(max_length=200)
    description = forms.CharField(
        required=False, max_length=2000, widget=forms.Textarea({"rows": 2})
    )


class JsonSchemaField(forms.CharField):
    widget = forms.Textarea(
        {
            "rows": 14,
            "class": "font-monospace",
            "spellcheck": "false",
            "placeholder": '{"type": "object", "properties": {"id": {"type": "string"}}}',
        }
    )

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return None
        try:
            return json.loads(text, parse_constant=_refuse_number, parse_float=_finite)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise ValidationError(f"This is not JSON. {error.msg}: {place}.") from None
        except (RecursionError, ValueError):
            raise ValidationError("This JSON is too deep, or has too long a number.") from None


def _refuse_number(text: str) -> float:
    raise ValidationError(f"{text} is not a number that a schema can hold.")


def _finite(text: str) -> float:
    return float(text) if abs(float(text)) != float("inf") else _refuse_number(text)


def percentage(label: str, help_text: str = "") -> forms.DecimalField:
    return forms.DecimalField(
        label=label,
        help_text=help_text,
        min_value=0,
        max_value=100,
        decimal_places=2,
        required=False,
    )


def uploaded_file(request: HttpRequest) -> tuple[str, Iterator[bytes]]:
    file = request.FILES.get("file")
    if not isinstance(file, UploadedFile) or not file.name:
        raise ValidationError("Choose a file to upload.")
    return file.name, file.chunks()
