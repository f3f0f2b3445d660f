"""Choosing a database's table, and taking a draft of it to a dataflow."""

from types import SimpleNamespace

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import connection
from psycopg.conninfo import conninfo_to_dict

from apps.dataflows.drafts import change_path, change_rows, draft_from_path, finish_draft
from apps.dataflows.increments import set_loading
from apps.datasets.models import Dataset, Schema
from apps.sources.accounts import browse, configure, connect, create_account, update_account
from apps.sources.models import Account
from apps.sources.selections import preview_selection, select
from apps.sources.surveys import Findings, start_survey
from apps.sources.tables import choose_rows, describe, query_of
from tests.engine.loading import DATE, INTEGER, TEXT, calculated, obj, rule
from tests.factories import finished, make_member, operator, stored, work


def account_of(sandbox, database):
    return create_account(sandbox, database.kind, "Shop", database.values, actor=operator())


@pytest.fixture
def account(sandbox, source_db):
    source_db.run("CREATE TABLE orders (id int PRIMARY KEY, due varchar(20), note text)")
    rows = ", ".join(f"({number}, '31/01/2031', 'n')" for number in range(1, 121))
    source_db.run(f"INSERT INTO orders VALUES {rows}")
    source_db.run("CREATE VIEW late_orders AS SELECT id FROM orders")
    return account_of(sandbox, source_db)


def test_search_finds_tables_and_views_in_any_schema(account, source_db):
    def found(search):
        return [entry.path for entry in browse(account, "", search, actor=operator()).entries]

    assert source_db.path("") in found("")
    assert found(f"{source_db.schema}.ORD") == [source_db.path("orders")]
    assert source_db.path("late_orders") in found("late_")
    with pytest.raises(ValidationError, match="not a whole schema"):
        select(account, source_db.path(""), actor=operator())


def test_preview_shows_the_chosen_columns_and_rows(account, source_db):
    selection = select(account, source_db.path("orders"), actor=operator())
    format, whole = preview_selection(selection, actor=operator())

    choose_rows(selection, ["NOTE", "id"], "id > 119", actor=operator())

    assert (format.kind, len(whole.rows)) == ("table", 100)
    assert preview_selection(selection, actor=operator())[1].rows == [{"id": 120, "note": "n"}]
    source_db.run("ALTER TABLE orders DROP COLUMN note")
    query = query_of(selection, describe(selection, actor=operator()))
    assert [column.name for column in query.columns] == ["id"]


def test_rows_that_cannot_be_chosen_are_refused(account, source_db, sandbox):
    selection = select(account, source_db.path("orders"), actor=operator())

    with pytest.raises(ValidationError, match='no column "nope"'):
        choose_rows(selection, ["nope"], "", actor=operator())
    with pytest.raises(ValidationError, match="condition"):
        choose_rows(selection, [], "nope > 1", actor=operator())
    with pytest.raises(PermissionDenied):
        choose_rows(selection, ["id"], "", actor=make_member(sandbox, "viewer"))
    assert (selection.pk, selection.columns, selection.condition) == (None, [], "")


def finish(draft, definition, rules):
    schema = Schema(sandbox=draft.sandbox, definition=definition, document=definition)
    findings = Findings(draft.selection, infers=False)
    findings.start_check(schema.document, rules, actor=operator())
    work()
    dataset = Dataset(sandbox=draft.sandbox, name="Orders", schema=schema)
    findings = Findings(draft.selection, infers=False)
    run = finish_draft(draft, dataset, rules, findings=findings, columns=[], actor=operator())
    return finished(run)


def test_draft_gets_the_tables_schema_key_and_date_order(account, source_db):
    draft = draft_from_path(account, source_db.path("orders"), actor=operator())
    survey = start_survey(draft.selection, actor=operator())
    work()
    survey.refresh_from_db()

    run = finish(draft, obj(ref=INTEGER, due=DATE), [rule("id", "ref"), rule("due", "due")])

    assert survey.schema["properties"] == {"id": INTEGER, "due": TEXT, "note": TEXT}
    assert (draft.name, draft.dataset.key, draft.is_reload) == ("orders", ["ref"], True)
    assert (run.ingested, stored(draft.dataset)[0]) == (120, {"ref": 1, "due": "2031-01-31"})


def test_a_primary_key_that_is_not_copied_gives_no_key(account, source_db):
    draft = draft_from_path(account, source_db.path("orders"), actor=operator())

    run = finish(draft, obj(ref=INTEGER), [calculated("id % 2", "ref")])

    assert (draft.dataset.key, run.ingested) == ([], 120)


def test_another_table_drops_what_was_chosen_of_the_first(account, source_db):
    draft = draft_from_path(account, source_db.path("orders"), actor=operator())
    change_rows(draft, ["id", "note"], "", actor=operator())
    set_loading(draft, delta_column="id", actor=operator())

    change_path(draft, source_db.path("late_orders"), actor=operator())

    draft.refresh_from_db()
    assert (draft.name, draft.delta_column, draft.selection.columns) == ("late_orders", "", [])
    assert draft.selection.format.kind == "table"


def test_defaults_are_filled_in_and_a_password_keeps_its_spaces():
    account = Account(kind="postgresql")
    values = {"host": " db ", "database": "d", "user": "u", "password": " p "}

    configure(account, values | {"ca_certificate": "a\r\nb\r\n"})

    assert account.open_secrets() == {"password": " p "}
    assert account.settings == {
        **{"host": "db", "port": "5432", "database": "d", "user": "u"},
        **{"tls": "verify", "ca_certificate": "a\nb\n"},
    }


def test_a_port_left_blank_is_no_change_of_host(sandbox, postgresql):
    postgresql.values |= {"password": "kept"}
    account = account_of(sandbox, postgresql)

    values = postgresql.values | {"port": "", "password": ""}
    update_account(account, "Renamed", values, actor=operator())

    assert account.open_secrets() == {"password": "kept"}


def test_forebays_own_database_is_reserved(sandbox):
    account = Account(sandbox=sandbox, kind="postgresql")

    own = [each for each in connect(account).policy.reserved if each.startswith("postgresql://")]

    names = [connection.settings_dict["NAME"]] if connection.vendor == "postgresql" else []
    assert [each.rpartition("/")[2] for each in own] == names


def test_forebays_own_database_is_reserved_whatever_its_name(sandbox, monkeypatch):
    own = {"HOST": "", "PORT": "", "NAME": "50% of a/b?"}
    elsewhere = SimpleNamespace(vendor="postgresql", settings_dict=own)
    monkeypatch.setattr("apps.sources.accounts.connection", elsewhere)

    url = connect(Account(sandbox=sandbox, kind="postgresql")).policy.reserved[-1]

    assert conninfo_to_dict(url)["dbname"] == own["NAME"]
