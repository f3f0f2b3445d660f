import pytest

from apps.dataflows.models import Dataflow, Run, Schedule
from apps.portal.wizard.conditions import TESTS, Line, read, write
from apps.sources.accounts import create_account
from tests.dataflows.tables import Orders, ago
from tests.factories import stored, work
from tests.portal.visiting import finish


@pytest.fixture
def orders(operator, sandbox, source_db):
    orders = Orders(sandbox, source_db)
    for number, sku in enumerate(("pen", "<u>ink", "pad"), 1):
        orders.add(number, ago(days=number), sku, qty=number)
    values = source_db.values
    orders.account = create_account(sandbox, source_db.kind, "Shop", values, actor=operator.actor)
    return orders


def lines(*given):
    return dict(
        zip(("line-column", "line-test", "line-value"), zip(*given, strict=True), strict=True)
    )


def test_a_table_is_filtered_keyed_and_followed(operator, orders, source_db):
    operator.press("browse", orders.account, path=source_db.path("orders"))
    assert "&lt;u&gt;ink" in operator.markup
    operator.submit(**lines(("id", "is not empty", ""), ("qty", "is", "many")))
    assert "“qty is many” cannot be used: a number is needed" in operator.text
    wanted = lines(("sku", "starts with", "p"), ("qty", "is at least", "1"))
    operator.submit(columns=["id", "sku"], go="data", **wanted)
    assert "2 columns, first 2 rows" in operator.text
    assert operator.value("line-test") == ["starts with", "is at least"]
    assert operator.submit().value("key") == ["id"]
    operator.submit()
    work()
    operator.reload().submit({"Field name for id": "ref"})
    assert operator.value("delta_column") == ["changed_at"]
    assert "No index starts with changed_at" in operator.text

    dataflow = finish(operator.submit(frequency="minute", interval="15", look_back="90")).dataflow
    orders.sql("UPDATE orders SET sku = 'pin', changed_at = %s WHERE id = 3", ago(minutes=1))
    operator.press("dataflow-run", dataflow)
    work()

    assert (dataflow.dataset.key, dataflow.look_back.seconds) == (["ref"], 5400)
    assert stored(dataflow.dataset) == [{"ref": 1, "sku": "pen"}, {"ref": 3, "sku": "pin"}]
    operator.open("dataflow-schedule", dataflow)
    assert "Rows have been loaded by it" in operator.text
    operator.submit(delta_column="id", removes_deleted="on")
    dataflow.refresh_from_db()
    assert (dataflow.delta_column, dataflow.removes_deleted) == ("changed_at", True)
    assert "is saved" not in operator.open("dataflow-edit", dataflow).submit(columns=["id"]).text
    operator.submit(columns=["id", "sku"], **lines(("", "is", "")))
    operator.press("dataflow-run", dataflow)
    work()
    assert len(stored(dataflow.dataset)) == 3

    run = dataflow.runs.latest("pk")
    dataflow.runs.filter(pk=run.pk).update(status="running", input_bytes=0, received=1200)
    assert "Reading: 1,200 rows so far" in operator.open("run", run).text
    assert '<progress class="progress" max' in operator.markup
    dataflow.runs.filter(pk=run.pk).update(status="success")

    orders.sql("ALTER TABLE orders RENAME COLUMN changed_at TO edited_at")
    assert "changed_at is gone from the table" in operator.open("dataflow-schedule", dataflow).text
    operator.submit(delta_column="edited_at")
    assert Dataflow.objects.get().delta_column == "edited_at"


def test_ticked_tables_each_get_a_dataflow_or_none_does(operator, orders, source_db):
    quote = '"' if source_db.is_postgresql else "`"
    orders.sql(f"CREATE TABLE {quote}<u>log{quote} ({quote}a.b{quote} int, updated_at date)")
    orders.sql(f"INSERT INTO {quote}<u>log{quote} VALUES (7, NULL)")
    paths = [source_db.path("<u>log"), source_db.path("orders")]
    assert "<u>" not in operator.open("browse", orders.account).markup
    assert "<u>" not in operator.press("browse", orders.account, tables=paths).markup
    first = f"{operator.response.context['tables'][0].prefix}-name"

    assert "already a dataset" in operator.submit(**{first: "orders"}).text
    assert not Dataflow.objects.exists()
    operator.submit(frequency="day", go="data", **{first: "Log"}).submit()
    assert "2 dataflows and datasets are ready" in operator.submit().text
    operator.press("browse-tables", orders.account)
    work()

    log, followed = Dataflow.objects.order_by("pk")
    assert (log.name, log.is_reload, log.dataset.key) == ("Log", True, [])
    assert stored(log.dataset)[0]["a.b"] == 7
    assert (followed.delta_column, followed.dataset.key) == ("changed_at", ["id"])
    assert sorted(Run.objects.values_list("ingested", flat=True)) == [1, 3]
    assert list(Schedule.objects.values_list("frequency", flat=True)) == ["day", "day"]


@pytest.mark.parametrize("joiner", ["and", "or"])
def test_a_built_filter_reads_back_as_its_lines(joiner):
    value = 'a" or \\ b == "'
    built = [Line("${unit price}", test, "" if "empty" in test else value) for test in TESTS]

    assert read(write(built, joiner), ["unit price"]) == (built, joiner)
    assert read('a == "1" and a == "2" or a == "3"', ["a"]) is None
