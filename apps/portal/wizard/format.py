"""How to read a file."""

from typing import Any

from django import forms

from apps.portal.forms import Form
from apps.portal.wizard.zones import zone_field
from apps.sources.models import Selection

DATE_ORDERS = [("dmy", "Day first"), ("mdy", "Month first")]
DECIMAL_MARKS = [(".", "Point (1.5)"), (",", "Comma (1,5)")]


class FormatForm(Form):
    kind = forms.ChoiceField(
        label="Format",
        choices=[
            ("", "Detect"),
            ("delimited", "Delimited"),
            ("excel", "Excel"),
            ("json", "JSON"),
            ("parquet", "Parquet"),
        ],
        required=False,
    )
    sheet = forms.CharField(required=False, strip=False)
    delimiter = forms.CharField(
        required=False, strip=False, widget=forms.TextInput({"placeholder": "Detect"})
    )
    header_line = forms.IntegerField(
        min_value=1, required=False, widget=forms.NumberInput({"placeholder": "Detect"})
    )
    encoding = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "utf-8", "list": "encodings"})
    )
    date_order = forms.ChoiceField(choices=[("", "Not set"), *DATE_ORDERS], required=False)
    decimal_mark = forms.ChoiceField(choices=[("", "Not set"), *DECIMAL_MARKS], required=False)
    time_zone = zone_field("Zone of its times")
    no_header = forms.BooleanField(
        help_text="The columns are then column_1, column_2 and so on.", required=False
    )
    pad_short_rows = forms.BooleanField(
        help_text="Missing cells at a row's end are empty, and do not fail it.", required=False
    )
    drop_aliases = forms.MultipleChoiceField(
        label="Accepted renames. Tick one to remove it",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    drop_optional = forms.MultipleChoiceField(
        label="Optional columns. Tick one to need it again",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    conditions = {
        "sheet": "kind=,excel",
        "delimiter": "kind=,delimited",
        "header_line": "kind=,delimited,excel",
        "no_header": "kind=,delimited,excel",
        "pad_short_rows": "kind=,delimited",
        "decimal_mark": "kind=,delimited,excel,parquet",
        "encoding": "kind=,delimited,json",
    }

    def __init__(self, data: Any, selection: Selection, sheets: list[str]) -> None:
        initial = dict(selection.format_settings)
        if initial.get("delimiter") == "\t":
            initial["delimiter"] = "tab"
        if initial.get("header_line") == 0:
            initial |= {"header_line": 1, "no_header": True}
        super().__init__(data, initial=initial)
        self.stored = stored = selection.format
        if sheets:
            self.initial = {"kind": "excel", **initial}
            names = dict.fromkeys(filter(None, [*sheets, stored.sheet]))
            choices = [("", "Not set"), *((name, name) for name in names)]
            self.fields["sheet"].widget = forms.Select(choices=choices)
        aliases = [(alias, f"{alias} is read as {name}") for alias, name in stored.aliases]
        optional = [(name, name) for name in stored.optional_columns]
        for name, choices in (("drop_aliases", aliases), ("drop_optional", optional)):
            self.offer(name, choices)
            if not choices:
                del self.fields[name]

    def settings(self) -> dict[str, Any]:
        given, stored = dict(self.cleaned_data), self.stored
        aliases, optional = given.pop("drop_aliases", ()), given.pop("drop_optional", ())
        if given.pop("no_header"):
            given["header_line"] = 0
        if given["sheet"] != stored.sheet and given["header_line"] == stored.header_line:
            # It was found in another sheet.
            given["header_line"] = None
        given["time_zone"] = given["time_zone"] or stored.time_zone
        if not self.applies("decimal_mark"):
            given["decimal_mark"] = ""
        return given | {
            "aliases": [pair for pair in stored.aliases if pair[0] not in aliases],
            "optional_columns": [name for name in stored.optional_columns if name not in optional],
        }
