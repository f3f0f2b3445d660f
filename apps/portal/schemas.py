"""Schemas: the list, making one, its fields, and its identities."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django import forms
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from apps.datasets import schemas
from apps.datasets.models import FieldGroup, Schema
from apps.orgs.permissions import Permission
from apps.portal.base import Context, SandboxView
from apps.portal.forms import Form, JsonSchemaField
from forebay.engine.schema import standard
from forebay.engine.schema.fields import EACH, NESTED, Field, Kind, show_path

TYPE_NAMES = {
    Kind.STRING: "Text",
    Kind.LONG: "Whole number",
    Kind.INT: "Whole number (32 bits)",
    Kind.SHORT: "Whole number (16 bits)",
    Kind.BYTE: "Whole number (8 bits)",
    Kind.DOUBLE: "Number",
    Kind.DECIMAL: "Exact decimal",
    Kind.BOOLEAN: "True or false",
    Kind.DATE: "Date",
    Kind.DATETIME: "Date and time",
    Kind.ARRAY: "List",
    Kind.OBJECT: "Object",
    Kind.MAP: "Map",
}
_LIMITS = {
    "pattern": "matches",
    "format": "format",
    "min_length": "length at least",
    "max_length": "length at most",
    "minimum": "at least",
    "maximum": "at most",
    "exclusive_minimum": "above",
    "exclusive_maximum": "below",
}


def _constraints(field: Field) -> Iterator[str]:
    if field.enum is not None:
        yield f"one of {', '.join(map(str, field.enum))}"
    if field.kind is Kind.DECIMAL:
        yield f"{field.precision} digits, {field.scale} after the point"
    for name, words in _LIMITS.items():
        if (limit := getattr(field, name)) is not None:
            yield f"{words} {limit}"


class Schemas(SandboxView):
    get_needs = (Permission.VIEW_SCHEMAS,)
    template = section = "schemas"

    def context(self) -> Context:
        listed = Schema.objects.defer("definition", "document").order_by("name", "pk")
        return self.paged(listed.annotate(dataset_count=Count("datasets")))


class NewSchemaForm(Form):
    name = forms.CharField(max_length=200)
    made_from = forms.ChoiceField(
        choices=[("json", "A JSON Schema"), ("class", "A class and field groups")],
        initial="json",
        widget=forms.RadioSelect,
    )
    definition = JsonSchemaField(label="JSON Schema", required=False)
    schema_class = forms.ChoiceField(label="Class", required=False)
    field_groups = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)

    conditions = {
        "definition": "made_from=json",
        "schema_class": "made_from=class",
        "field_groups": "made_from=class",
    }

    def __init__(self, data: Any = None) -> None:
        super().__init__(data)
        own = list(FieldGroup.objects.select_related("sandbox__organisation").order_by("name"))
        for name, built_in, is_class in (
            ("schema_class", standard.CLASSES, True),
            ("field_groups", standard.FIELD_GROUPS, False),
        ):
            choices = [(reference, node["title"]) for reference, node in built_in.items()]
            choices += [(each.reference, each.name) for each in own if each.is_class == is_class]
            self.offer(name, choices)

    def clean(self) -> None:
        self.require_where_they_apply("definition", "schema_class")


class AddSchema(SandboxView):
    get_needs = post_needs = (Permission.MANAGE_SCHEMAS,)
    template, section = "schema_new", "schemas"

    def show(self) -> HttpResponse:
        return self.page(form=NewSchemaForm())

    def submit(self) -> HttpResponse:
        form = NewSchemaForm(self.request.POST)
        if form.is_valid():
            given = form.cleaned_data
            definition = given["definition"]
            if given["schema_class"]:
                definition = schemas.composed(given["schema_class"], given["field_groups"])
            with form.reporting():
                made = schemas.create_schema(
                    self.sandbox, given["name"], definition, actor=self.actor
                )
                return self.go("schema", made)
        return self.page(form=form)


class IdentityForm(Form):
    path = forms.ChoiceField(label="Field")
    namespace = forms.CharField(max_length=100, help_text="Such as Email, Phone or ECID.")
    primary = forms.BooleanField(label="Primary identity", required=False)

    def __init__(self, data: Any, root: Field) -> None:
        super().__init__(data)
        paths = [show_path(path) for path, field in root.walk() if field.kind not in NESTED]
        self.offer("path", [(path, path) for path in paths])


class SchemaView(SandboxView):
    section = "schemas"

    @cached_property
    def schema(self) -> Schema:
        return self.find(Schema.objects.all(), "schema")


class SchemaPage(SchemaView):
    """A POST adds an identity, or removes the one that it names."""

    get_needs = (Permission.VIEW_SCHEMAS,)
    post_needs = (Permission.MANAGE_SCHEMAS,)
    template = "schema"

    def context(self) -> Context:
        root = self.schema.root
        fields = [
            {
                "path": show_path(path),
                "type": TYPE_NAMES[field.kind],
                "required": field.required,
                "constraints": "; ".join(_constraints(field)),
            }
            for path, field in root.walk()
            if path[-1] != EACH or field.kind is not Kind.OBJECT
        ]
        return {"schema": self.schema, "fields": fields, "form": IdentityForm(None, root)}

    def submit(self) -> HttpResponse:
        if removed := self.request.POST.get("remove"):
            identity = get_object_or_404(self.schema.identities, public_id=removed)
            schemas.remove_identity(identity, actor=self.actor)
            return self.go("schema", self.schema)
        form = IdentityForm(self.request.POST, self.schema.root)
        if form.is_valid():
            with form.reporting():
                schemas.add_identity(self.schema, **form.cleaned_data, actor=self.actor)
                return self.go("schema", self.schema)
        return self.page(form=form)


class DefinitionForm(Form):
    definition = JsonSchemaField(label="JSON Schema")


class EditSchema(SchemaView):
    get_needs = post_needs = (Permission.MANAGE_SCHEMAS,)
    template = "schema_edit"

    def context(self) -> Context:
        return {"schema": self.schema, "holds_data": schemas.holds_data(self.schema)}

    def show(self) -> HttpResponse:
        text = json.dumps(self.schema.definition, indent=2, ensure_ascii=False)
        return self.page(form=DefinitionForm(initial={"definition": text}))

    def edited(self) -> object:
        return self.schema.definition

    def submit(self) -> HttpResponse:
        if stale := self.refuse_stale():
            return stale
        form = DefinitionForm(self.request.POST)
        if form.is_valid():
            with form.reporting():
                definition = form.cleaned_data["definition"]
                schemas.update_schema(self.schema, definition, actor=self.actor)
                return self.go("schema", self.schema, saying="The schema is saved.")
        return self.page(form=form)
