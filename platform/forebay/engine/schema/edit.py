"""Changes one field of a schema's definition, and leaves its class and field groups as references.

Nothing here judges the result: parsing it does, and `changes` once the schema holds data.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.compose import flatten
from forebay.engine.schema.edit_nodes import holder, respelt
from forebay.engine.schema.fields import EACH, Field, Kind, Path, show_path
from forebay.engine.schema.parse import parse_schema
from forebay.engine.schema.standard import STANDARD

Node = dict[str, Any]


class Editor:
    """Serves for one change. Each that adds or moves a field gives the path that it then has."""

    def __init__(self, definition: Node, library: Mapping[str, Node]) -> None:
        self.library = {**library, **STANDARD}
        self.references: list[str] = []
        # Its own references are written out, so that no change reaches a field that shared one.
        own = flatten(self._without_references(definition), library)
        self.own: Node = json.loads(json.dumps(own))
        root = parse_schema(flatten(definition, library))
        self.fields: dict[Path, Field] = {(): root, **dict(root.walk())}
        # The reference that each inherited field comes from, and those that one requires.
        self.origins: dict[Path, str] = {}
        self.always_required: set[Path] = set()
        for reference in self.references:
            for path, is_required in self._given_by(reference):
                self.origins.setdefault(path, reference)
                if is_required:
                    self.always_required.add(path)

    @property
    def definition(self) -> Node:
        parts = [{"$ref": reference} for reference in self.references]
        return {"type": "object", **_pruned(self.own), **({"allOf": parts} if parts else {})}

    def node(self, path: Path) -> Node:
        """What the definition itself says of a field. Under an inherited one, that may be empty."""
        node = self.own
        for depth, step in enumerate(path):
            if step == EACH:
                node = node.setdefault(holder(self.fields[path[:depth]].kind), {})
            else:
                node = node.setdefault("properties", {}).setdefault(step, {})
        return node

    def add(self, parent: Path, field: Field, description: str = "") -> Path:
        self._put(parent, field.name, respelt({}, None, field, description), field.required)
        return (*parent, field.name)

    def change(self, path: Path, field: Field, description: str, parent: Path) -> Path:
        """Gives it that name, type and constraints, and moves it if `parent` is another."""
        self._refuse_inherited(path)
        node = self.node(path)
        changed = respelt(node, self.fields[path], field, description)
        node.clear()
        node.update(changed)
        if path[-1] == EACH:
            return path
        if parent[: len(path)] == path:
            raise DefinitionError(f"{show_path(path)} cannot move into itself.")
        if parent != path[:-1]:
            self._put(parent, field.name, node, field.required)
            self.remove(path)
            return (*parent, field.name)
        if field.name != path[-1]:
            self._refuse_taken(parent, field.name)
            self.require(path, False)
            above = self.node(parent)
            above["properties"] = {
                field.name if name == path[-1] else name: child
                for name, child in above["properties"].items()
            }
        self.require((*parent, field.name), field.required)
        return (*parent, field.name)

    def require(self, path: Path, is_required: bool) -> None:
        if path in self.always_required:
            if not is_required:
                raise DefinitionError(f"{self._title(path)} requires {show_path(path)}.")
            return
        above = self.node(path[:-1])
        names = above.get("required", [])
        if is_required != (path[-1] in names):
            others = [name for name in names if name != path[-1]]
            above["required"] = [*others, path[-1]] if is_required else others
            if not above["required"]:
                del above["required"]

    def remove(self, path: Path) -> None:
        self._refuse_inherited(path)
        parent = path[:-1]
        if path[-1] == EACH:
            raise DefinitionError(f"Remove {show_path(parent)} itself, or change what it holds.")
        if len(self.node(parent)["properties"]) == 1 and len(self.fields[parent].children) == 1:
            whole = show_path(parent) if parent else "the schema"
            raise DefinitionError(
                f"{show_path(path)} is the only field of {whole}, which cannot be empty. "
                "Add another field first."
            )
        self.require(path, False)
        del self.node(parent)["properties"][path[-1]]

    def compose(self, references: Sequence[str]) -> None:
        """Sets the class and field groups. Fields added inside one that goes are kept."""
        if unknown := [each for each in references if each not in self.library]:
            raise DefinitionError(f"{unknown[0]} is not a known class or field group.")
        kept = {path for reference in references for path, _ in self._given_by(reference)}
        self.references, self.always_required = list(references), set()
        for path in sorted(self.origins.keys() - kept, key=len, reverse=True):
            kind, node = self.fields[path].kind, self.node(path)
            if node.get(holder(kind)) or "type" in node:
                node.setdefault("type", "array" if kind is Kind.ARRAY else "object")
            elif path[-1] == EACH:
                del self.node(path[:-1])[holder(self.fields[path[:-1]].kind)]
            else:
                self.require(path, False)
                del self.node(path[:-1])["properties"][path[-1]]

    def _put(self, parent: Path, name: str, node: Node, is_required: bool) -> None:
        if parent not in self.fields or self.fields[parent].kind is not Kind.OBJECT:
            raise DefinitionError(f"{show_path(parent)} is not an object, so it has no fields.")
        self._refuse_taken(parent, name)
        self.node(parent).setdefault("properties", {})[name] = node
        self.require((*parent, name), is_required)

    def _refuse_taken(self, parent: Path, name: str) -> None:
        if (*parent, name) in self.fields:
            raise DefinitionError(f"There is already a field {show_path((*parent, name))}.")

    def _refuse_inherited(self, path: Path) -> None:
        if path in self.origins:
            raise DefinitionError(
                f"{show_path(path)} comes from {self._title(path)}, so it cannot be changed here."
            )

    def _title(self, path: Path) -> str:
        return str(self.library[self.origins[path]].get("title", "its field group"))

    def _without_references(self, node: Node) -> Node:
        rest = dict(node)
        if rest.get("$ref") in self.library:
            self.references.append(rest.pop("$ref"))
        if "allOf" in rest:
            rest["allOf"] = [self._without_references(part) for part in rest["allOf"]]
        return rest

    def _given_by(self, reference: str) -> Iterator[tuple[Path, bool]]:
        root = parse_schema(flatten({"$ref": reference}, self.library))
        return ((path, field.required) for path, field in root.walk())


def _pruned(node: Node) -> Node:
    """Without the empty nodes that reaching into an inherited field leaves, which would keep its
    field group from dropping it.
    """
    kept = dict(node)
    if "properties" in node:
        children = {name: _pruned(child) for name, child in node["properties"].items()}
        kept["properties"] = {name: child for name, child in children.items() if child}
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            kept[key] = _pruned(node[key])
    holders = ("properties", "items", "additionalProperties")
    return {key: value for key, value in kept.items() if key not in holders or value != {}}
