"""Which of a table's columns and rows a dataflow reads."""

import re
from copy import copy
from dataclasses import replace

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from apps.dataflows.drafts import change_format, change_rows
from apps.dataflows.increments import position_of
from apps.dataflows.models import Dataflow
from apps.datasets.schemas import refusals
from apps.orgs.actors import Actor
from apps.portal.forms import Form
from apps.portal.wizard import conditions
from apps.portal.wizard.conditions import TESTS, Line
from apps.portal.wizard.zones import zone_field
from apps.sources.tables import choose_rows, try_rows
from forebay.connectors.tables import TableInfo
from forebay.engine.prep.mapping import check_mapping
from forebay.engine.prep.syntax import quote_name


def as_sent(name: str) -> str:
    """As a browser sends it back."""
    return re.sub(r"\r\n?|\n", "\r\n", name)


class RowsForm(Form):
    columns = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple,
        help_text="With all ticked, it also reads columns that the table gains.",
        error_messages={"required": "Tick at least one column."},
    )
    joiner = forms.ChoiceField(
        label="Read the rows that meet",
        choices=[("and", "All of these"), ("or", "Any of these"), ("text", "An expression")],
    )
    condition = forms.CharField(
        label="Expression",
        required=False,
        widget=forms.Textarea(
            {"rows": 2, "class": "font-monospace", "placeholder": 'tier == "gold" and points > 0'}
        ),
    )
    time_zone = zone_field("Time zone of the table", "For its times that name no zone.")

    conditions = {"condition": "joiner=text"}
    tests = list(TESTS)

    def __init__(self, data: QueryDict | None, dataflow: Dataflow, info: TableInfo) -> None:
        selection = dataflow.selection
        self.dataflow, self.names = dataflow, [column.name for column in info.columns]
        self.lines, joiner = conditions.read(selection.condition, self.names) or ([], "text")
        initial = {
            "columns": list(map(as_sent, selection.columns or self.names)),
            "joiner": joiner,
            "condition": selection.condition,
            "time_zone": selection.format.time_zone,
        }
        super().__init__(data, initial=initial)
        self.offer("columns", [(as_sent(name), name) for name in self.names])
        self.testable = [(as_sent(quote_name(name)), name) for name in self.names]
        if data is not None:
            sent = zip(*(data.getlist(f"line-{name}") for name in Line._fields), strict=False)
            self.lines = [Line(*parts) for parts in sent if parts[0]]
        if position_of(dataflow):
            zone = self.fields["time_zone"]
            zone.disabled = True
            zone.help_text = "Rows have been loaded by it, so a change could skip or double some."

    @property
    def shown_lines(self) -> list[Line]:
        return self.lines or [Line()]

    def _condition(self) -> str:
        given = self.cleaned_data
        if given["joiner"] == "text":
            return str(given["condition"]).replace("\r\n", "\n")
        return conditions.write(self._checked_lines(), given["joiner"])

    def _checked_lines(self) -> list[Line]:
        spelled = {as_sent(name): name for name in map(quote_name, self.names)}
        if any(line.column not in spelled or line.test not in TESTS for line in self.lines):
            raise ValidationError("Choose a column of the table and a test for each condition.")
        return [line._replace(column=spelled[line.column]) for line in self.lines]

    def save(self, actor: Actor) -> None:
        dataflow, selection, given = self.dataflow, self.dataflow.selection, self.cleaned_data
        ticked = [name for name in self.names if as_sent(name) in given["columns"]]
        columns = [] if ticked == self.names else ticked
        if columns and not dataflow.is_draft:
            with refusals():
                check_mapping(dataflow.rules, dataflow.dataset.schema.root, columns, is_table=True)
        format = replace(selection.format, time_zone=given["time_zone"] or "UTC")
        try:
            if dataflow.is_draft:
                change_rows(dataflow, columns, self._condition(), actor=actor)
            else:
                choose_rows(selection, columns, self._condition(), actor=actor)
            change_format(selection, format, actor=actor)
        except ValidationError as error:
            if given["joiner"] == "text":
                raise
            raise self._blame(actor) or error from None

    def _blame(self, actor: Actor) -> ValidationError | None:
        """Names the line at fault, since its expression means nothing to who wrote none."""
        names = {quote_name(name): name for name in self.names}
        for line in self._checked_lines():
            try:
                try_rows(copy(self.dataflow.selection), (), line.spelled(), actor=actor)
            except ValidationError as error:
                why = re.sub(r"^.*?: (at character \d+, )?", "", " ".join(error.messages))
                why = why.replace("a value is text, but ", "")
                words = f"{names[line.column]} {line.test} {line.value}".strip()
                return ValidationError(f"“{words}” cannot be used: {why}")
        return None
