"""A form that was opened before someone else's change must not undo it."""

import json
from copy import copy

from apps.dataflows.models import Dataflow, Run
from apps.datasets.models import Schema
from tests import factories
from tests.factories import MEMBER_SCHEMA, members_csv, work
from tests.portal.visiting import finish, to_mapping

REFUSAL = "was changed while this page was open"


def test_stale_settings_keep_a_new_row_filter(admin, load):
    other_tab = copy(admin.open("dataflow-details", load(1).dataflow))
    admin.submit(row_filter='tier == "gold"')

    assert REFUSAL in other_tab.submit(name="Renamed").text
    assert "are saved" in other_tab.submit(name="Renamed").text
    assert Dataflow.objects.get().row_filter == 'tier == "gold"'


def test_a_stale_format_keeps_a_new_date_order(admin, load):
    other_tab = copy(admin.open("dataflow-format", load(1).dataflow))
    admin.submit(date_order="dmy")

    assert REFUSAL in other_tab.submit().text
    assert Dataflow.objects.get().selection.format.date_order == "dmy"


def test_a_stale_schema_keeps_a_new_constraint(admin, sandbox):
    other_tab = copy(admin.open("schema-edit", factories.make_dataset(sandbox).schema))
    admin.submit(definition='{"properties": {"id": {"type": "nonsense"}}}')
    admin.submit(definition=json.dumps(MEMBER_SCHEMA | {"required": ["tier"]}))

    assert REFUSAL in other_tab.submit().text
    assert Schema.objects.get().definition["required"] == ["tier"]


def test_only_what_was_reviewed_is_finished(admin):
    other_tab = copy(to_mapping(admin, members_csv(1)))
    admin.submit({"Hash email": "on"})
    work()
    assert "sha256" in admin.reload().text
    other_tab.submit()
    work()

    assert REFUSAL in admin.submit().text
    assert not Run.objects.exists()
    assert finish(admin).ingested == 1
