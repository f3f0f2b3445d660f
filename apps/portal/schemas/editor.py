"""The tree editor of a schema or a field group. `?field=` opens a field, and `?add=` a new one."""

from functools import cached_property
from urllib.parse import urlencode

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.dataflows.models import Dataflow
from apps.datasets import field_groups, schema_edits
from apps.datasets.models import FieldGroup, IdentityField, Schema
from apps.orgs.permissions import Permission
from apps.portal.base import Context, SandboxView
from apps.portal.forms import Form
from apps.portal.schemas import tree
from apps.portal.schemas.field_form import FieldForm
from forebay.engine.schema.edit import Editor
from forebay.engine.schema.fields import EACH, Kind, Path, show_path

LISTED = 10


class TreeEditor(SandboxView):
    get_needs = (Permission.VIEW_SCHEMAS,)
    post_needs = (Permission.MANAGE_SCHEMAS,)
    section = "schemas"

    @cached_property
    def subject(self) -> Schema | FieldGroup:
        raise NotImplementedError

    @cached_property
    def identities(self) -> dict[str, IdentityField] | None:
        return None

    @cached_property
    def editor(self) -> Editor:
        return schema_edits.editor_of(self.subject)

    @cached_property
    def place(self) -> tuple[Path, bool]:
        """The open field, and whether a new one is being added inside it."""
        asked = self.request.POST if self.request.method == "POST" else self.request.GET
        paths = {show_path(path): path for path in self.editor.fields}
        if path := paths.get(asked.get("field", "")):
            return path, False
        parent = paths.get(asked["add"]) if "add" in asked else None
        if parent is not None and self.editor.fields[parent].kind is Kind.OBJECT:
            return parent, self.may(Permission.MANAGE_SCHEMAS)
        return (), False

    def edited(self) -> object:
        identities = (self.identities or {}).values()
        marks = sorted((each.path, each.namespace, each.is_primary) for each in identities)
        return self.subject.definition, marks

    def form(self, *, bound: bool = False) -> FieldForm:
        path, adds = self.place
        data = self.request.POST if bound else None
        return FieldForm(data, self.editor, path, adds=adds, identities=self.identities)

    def context(self) -> Context:
        editor, (path, adds) = self.editor, self.place
        marks = {
            name: f"{'Primary identity' if each.is_primary else 'Identity'}: {each.namespace}"
            for name, each in (self.identities or {}).items()
        }
        context: Context = {
            "subject": self.subject,
            "field_count": len(editor.fields) - 1,
            "parts": [editor.library[reference]["title"] for reference in editor.references],
            "field_path": show_path(path),
            "adds": adds,
            "form": self.form() if path or adds else None,
        }
        if "HX-Request" not in self.request.headers:
            context["tree"] = tree.tree(editor, marks, () if adds else path)
        if path and not adds:
            field = editor.fields[path]
            inside = (*path, EACH) if field.item else path
            context["chosen"] = {
                "name": tree.name_of(editor, path),
                "type": tree.TYPE_NAMES[field.kind],
                "rules": tree.rules(field),
                "required": field.required,
                "identity": marks.get(show_path(path)),
                "origin": path in editor.origins and tree.origin_of(editor, path),
                "is_removable": path not in editor.origins and path[-1] != EACH,
                "has_members": bool(field.members),
                "takes_fields": editor.fields[inside].kind is Kind.OBJECT and show_path(inside),
            }
        return context

    def submit(self) -> HttpResponse:
        if stale := self.refuse_stale():
            return stale
        path, adds = self.place
        if not (path or adds):
            return redirect(self.request.path)
        if "remove" in self.request.POST and not adds:
            refusal = Form(self.request.POST)
            with refusal.reporting():
                schema_edits.remove_field(self.subject, path, actor=self.actor)
                return self._open("field", path[:-1], f"{show_path(path)} is removed.")
            return self.page(problems=refusal.non_field_errors())
        form = self.form(bound=True)
        if form.is_valid():
            with form.reporting(), transaction.atomic():
                saved = self._save(form, path, adds)
                if "another" in self.request.POST:
                    return self._open("add", saved[:-1], f"{show_path(saved)} is added.")
                done = "added" if adds else "saved"
                return self._open("field", saved, f"{show_path(saved)} is {done}.")
        return self.page(form=form)

    def _save(self, form: FieldForm, path: Path, adds: bool) -> Path:
        subject, actor, given = self.subject, self.actor, form.cleaned_data
        namespace, is_primary = given.get("namespace") or "", bool(given.get("primary"))
        if isinstance(subject, Schema) and not (adds or namespace):
            # First, since an identity cannot become a list or an object.
            schema_edits.set_identity(subject, path, "", actor=actor)
        if form.is_inherited:
            if "required" in form.changed_data:
                schema_edits.require_field(subject, path, given["required"], actor=actor)
        else:
            field, about, parent = form.chosen_field(), given["description"], form.chosen_parent
            if adds:
                path = schema_edits.add_field(subject, parent, field, about, actor=actor)
            else:
                path = schema_edits.change_field(subject, path, field, about, parent, actor=actor)
        if isinstance(subject, Schema) and namespace:
            schema_edits.set_identity(subject, path, namespace, primary=is_primary, actor=actor)
        return path

    def _open(self, parameter: str, path: Path, saying: str) -> HttpResponse:
        messages.success(self.request, saying)
        return redirect(f"{self.request.path}?{urlencode({parameter: show_path(path)})}")


class SchemaPage(TreeEditor):
    template = "schemas/schema"

    @cached_property
    def subject(self) -> Schema:
        return self.find(Schema.objects.all(), "schema")

    @cached_property
    def identities(self) -> dict[str, IdentityField]:
        return {each.path: each for each in self.subject.identities.order_by("-is_primary", "path")}

    def context(self) -> Context:
        schema = self.subject
        feeders = Dataflow.objects.filter(target__dataset__schema=schema).order_by("name")
        return super().context() | {
            "holds_data": schema.datasets.filter(table__rows__gt=0).exists(),
            "identities": self.identities.values(),
            "datasets": schema.datasets.order_by("name")[:LISTED],
            "feeders": feeders.only("name", "public_id")[:LISTED],
        }


class FieldGroupPage(TreeEditor):
    template = "schemas/group"

    @cached_property
    def subject(self) -> FieldGroup:
        return self.find(field_groups.field_groups(), "group")

    def context(self) -> Context:
        users = [each for each in field_groups.users_of(self.subject) if isinstance(each, Schema)]
        return super().context() | {"users": users[:LISTED], "user_count": len(users)}
