"""How a dataflow decides what to load."""

from datetime import timedelta
from typing import Any

from django import forms

from apps.dataflows.increments import MAX_LOOK_BACK, delta_advice, position_of, set_loading
from apps.dataflows.models import Dataflow
from apps.dataflows.services import update_dataflow
from apps.orgs.actors import Actor
from apps.portal.forms import Form
from apps.portal.wizard.settings import on_change_field
from apps.sources.tables import propose_delta
from forebay.connectors.tables import TableInfo

NEW, RELOAD = Dataflow.WriteMode.INCREMENTAL, Dataflow.WriteMode.RELOAD
MINUTE = timedelta(minutes=1)


def advice_on(table: TableInfo, column: str, has_key: bool) -> list[str]:
    advice = delta_advice(table, column)
    if column != propose_delta(table):
        advice.append(f"An edited row is loaded again only if the edit raises {column}.")
    if not has_key:
        advice.append("The dataset has no key, so an edited row is added beside its old record.")
    return advice


class LoadingForm(Form):
    """For files. A table's adds to it."""

    write_mode = forms.ChoiceField(
        label="Each run loads",
        choices=[
            (NEW, "The files that are new"),
            (RELOAD, "The newest file, in place of all that this dataflow loaded before"),
        ],
        widget=forms.RadioSelect,
    )
    on_change = on_change_field()

    conditions = {"on_change": f"write_mode={NEW}"}

    def __init__(self, data: Any, dataflow: Dataflow) -> None:
        super().__init__(data)
        self.dataflow = dataflow
        self.initial = {name: getattr(dataflow, name) for name in self.fields}

    @property
    def words(self) -> str:
        return str(dict(self["write_mode"].field.widget.choices)[self.cleaned_data["write_mode"]])

    def save(self, actor: Actor) -> None:
        set_loading(self.dataflow, write_mode=self.cleaned_data["write_mode"], actor=actor)
        update_dataflow(self.dataflow, on_change=self.cleaned_data["on_change"], actor=actor)


class TableLoadingForm(LoadingForm):
    delta_column = forms.ChoiceField(
        help_text="A time or number that rises whenever a row is added or changed.", required=False
    )
    look_back = forms.IntegerField(
        label="Look-back (minutes)",
        help_text="Each run reads this far back again, to catch late rows. No row loads twice.",
        min_value=0,
        max_value=MAX_LOOK_BACK // MINUTE,
        required=False,
    )
    reconciles = forms.BooleanField(
        label="Reconcile daily",
        help_text="Compares keys with the table, loads any missed row, and counts deleted ones.",
        required=False,
    )
    removes_deleted = forms.BooleanField(
        label="Remove rows that were deleted at the source",
        help_text="When it reconciles, in a batch that can be reverted.",
        required=False,
    )

    conditions = dict.fromkeys(
        ("delta_column", "look_back", "reconciles", "removes_deleted"), f"write_mode={NEW}"
    )

    def __init__(
        self, data: Any, dataflow: Dataflow, table: TableInfo | None, *, has_key: bool
    ) -> None:
        """`table` is None if it cannot be reached."""
        super().__init__(data, dataflow)
        del self.fields["on_change"]
        self.table, self.has_key = table, has_key
        proposed = propose_delta(table) if table else ""
        initial = {
            "delta_column": dataflow.delta_column or proposed,
            "look_back": dataflow.look_back // MINUTE,
        }
        if dataflow.is_draft:
            # With no key, an edited row would stand beside its old record.
            initial["write_mode"] = NEW if proposed and has_key else RELOAD
        self.initial = {**self.initial, **initial}
        modes = [(NEW, "The rows that are new or changed"), (RELOAD, "The whole table again")]
        self.offer("write_mode", list(modes))
        usable = {dataflow.delta_column: dataflow.delta_column, "": "Choose a column"}
        for column in table.columns if table else ():
            if column.can_be_delta:
                usable[column.name] = f"{column.name} ({column.declared})"
        self.offer("delta_column", sorted(usable.items(), key=lambda pair: bool(pair[0])))
        has_loaded = bool(dataflow.delta_column and position_of(dataflow))
        own = (c for c in table.columns if c.name == dataflow.delta_column) if table else ()
        self.is_fixed = has_loaded and (not table or any(c.can_be_delta for c in own))
        if has_loaded and not self.is_fixed:
            self.fields["delta_column"].help_text = (
                f"{dataflow.delta_column} is gone from the table, or can no longer serve. "
                "Choose another, and then resync."
            )
        if self.is_fixed:
            self.fields["delta_column"].disabled = True
            self.fields[
                "delta_column"
            ].help_text = (
                "Rows have been loaded by it. To use another, load the whole table again once."
            )
        if not has_key:
            del self.fields["reconciles"], self.fields["removes_deleted"]

    def clean(self) -> None:
        self.require_where_they_apply("delta_column", "look_back")
        given = self.cleaned_data
        if given.get("removes_deleted") and not given["reconciles"] and self.applies("reconciles"):
            self.add_error("removes_deleted", "Deleted rows are found by reconciling daily.")

    @property
    def advice(self) -> list[str]:
        column = self["delta_column"].value()
        if self.table and column and self["write_mode"].value() == NEW:
            return advice_on(self.table, column, self.has_key)
        return []

    def save(self, actor: Actor) -> None:
        given = dict(self.cleaned_data)
        if given["write_mode"] == RELOAD:
            given = {
                "write_mode": RELOAD,
                "delta_column": self.dataflow.delta_column * self.is_fixed,
            }
        elif (minutes := given.pop("look_back")) != self.initial["look_back"]:
            given["look_back"] = minutes * MINUTE
        set_loading(self.dataflow, table=self.table, actor=actor, **given)
