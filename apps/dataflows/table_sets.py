"""A dataflow and a dataset for each of several tables, made together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.dataflows.drafts import begin
from apps.dataflows.increments import set_loading
from apps.dataflows.models import Dataflow
from apps.dataflows.schedules import set_schedule
from apps.dataflows.services import create_draft, publish
from apps.datasets.schemas import create_schema
from apps.datasets.services import create_dataset
from apps.orgs.actors import Actor
from apps.sources.models import Account, Selection
from apps.sources.selections import save_format
from forebay.connectors.tables import TableInfo
from forebay.engine.formats.base import Format
from forebay.engine.prep.syntax import quote_name
from forebay.engine.schema.declared import schema_of
from forebay.engine.schema.fields import show_path

MAX_TABLES = 100


@dataclass(frozen=True)
class TableChoice:
    table: TableInfo
    name: str  # Of its dataflow, dataset and schema.
    key: Sequence[str] = ()  # Columns.
    delta_column: str = ""  # With none, each run reloads it.


@transaction.atomic
def follow_tables(
    account: Account,
    choices: Sequence[TableChoice],
    schedule: Mapping[str, Any] | None,
    *,
    time_zone: str = "UTC",
    actor: Actor,
) -> list[Dataflow]:
    """All or none. `schedule` is for `set_schedule`, and `time_zone` for times that name none."""
    made = []
    for choice in choices:
        selection = Selection(sandbox=account.sandbox, account=account, path=choice.table.path)
        try:
            save_format(selection, Format("table", time_zone=time_zone), actor=actor)
            made.append(_publish(selection, choice, actor))
        except ValidationError as error:
            raise ValidationError(f"{choice.name}: {' '.join(error.messages)}") from error
    for dataflow in made:
        if schedule:
            set_schedule(dataflow, **schedule, actor=actor)
        begin(dataflow, actor=actor)
    return made


def _publish(selection: Selection, choice: TableChoice, actor: Actor) -> Dataflow:
    definition = schema_of(choice.table.columns)
    names = list(definition["properties"])
    field_of = dict(zip((column.name for column in choice.table.columns), names, strict=True))
    dataflow = create_draft(selection, choice.name, actor=actor)
    set_loading(dataflow, delta_column=choice.delta_column, table=choice.table, actor=actor)
    schema = create_schema(selection.sandbox, choice.name, definition, actor=actor)
    key = [show_path((field_of[column],)) for column in choice.key]
    dataset = create_dataset(choice.name, schema, key=key, actor=actor)
    rules = [
        {"sourceType": "ATTRIBUTE", "source": name, "destination": name}
        for name in map(quote_name, names)
    ]
    publish(dataflow, dataset, rules, columns=names, actor=actor)
    return dataflow
