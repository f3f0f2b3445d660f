"""A schema's fields in words, as a tree."""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.utils.text import Truncator, capfirst

from forebay.engine.schema.edit import Editor
from forebay.engine.schema.fields import EACH, Field, Kind, Path, show_path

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
_ITEM = (
    '<a role="treeitem" href="?field={}" aria-level="{}" aria-selected="{}" {}><i></i>'
    '<b>{}</b> <span class="kind">{}</span> <span class="rules">{}</span> {}</a>'
)


def _constraints(field: Field) -> Iterator[str]:
    if field.enum is not None:
        yield f"one of {', '.join(map(str, field.enum))}"
    if field.kind is Kind.DECIMAL:
        yield f"{field.precision} digits, {field.scale} after the point"
    for name, words in _LIMITS.items():
        if (limit := getattr(field, name)) is not None:
            yield f"{words} {limit}"


def rules(field: Field) -> str:
    return capfirst("; ".join(_constraints(field))) or ""


def name_of(editor: Editor, path: Path) -> str:
    if path[-1] != EACH:
        return path[-1]
    return "Each item" if editor.fields[path[:-1]].kind is Kind.ARRAY else "Each value"


def tree(editor: Editor, identities: Mapping[str, str], chosen: Path) -> SafeString:
    """One flat run of items, for schema.js. A template's loop is too slow for hundreds."""

    def item(path: Path, field: Field) -> tuple[object, ...]:
        shown = show_path(path)
        marks = [("secondary", "Required")] if field.required else []
        marks += [("blue", identities[shown])] if shown in identities else []
        if path in editor.origins and path[:-1] not in editor.origins:
            marks.append(("purple", Truncator(origin_of(editor, path)).chars(30)))
        states = 'aria-expanded="true"' if field.members else ""
        return (
            quote(shown),
            len(path),
            "true" if path == chosen else "false",
            SafeString(states),
            name_of(editor, path),
            TYPE_NAMES[field.kind],
            rules(field)[:120],
            format_html_join(" ", '<span class="badge bg-{}-lt">{}</span>', marks),
        )

    items = (item(path, field) for path, field in editor.fields.items() if path)
    return format_html_join("\n", _ITEM, items)


def origin_of(editor: Editor, path: Path) -> str:
    return str(editor.library[editor.origins[path]]["title"])
