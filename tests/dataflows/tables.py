"""A table of orders in a real database, and a dataflow that follows it."""

from datetime import UTC, datetime, timedelta

from apps.dataflows.increments import set_loading
from apps.dataflows.runs import start_run
from apps.dataflows.services import create_draft, publish, update_dataflow
from apps.datasets.schemas import create_schema
from apps.datasets.services import create_dataset
from apps.sources.accounts import create_account
from apps.sources.selections import save_format, select
from forebay.engine.formats.base import Format
from tests.factories import finished, numbers, operator, stored

SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "sku": {"type": "string"},
        "qty": {"type": "integer", "minimum": 0},
    },
}
MAPPING = [{"sourceType": "ATTRIBUTE", "source": n, "destination": n} for n in SCHEMA["properties"]]
NOW = datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def ago(**amount):
    return NOW - timedelta(**amount)


class Orders:
    def __init__(self, sandbox, database, *, primary=True, stamp=None):
        self.sandbox, self.database, self.sql = sandbox, database, database.run
        stamp = stamp or ("timestamp" if database.is_postgresql else "datetime")
        key = "PRIMARY KEY" if primary else ""
        self.sql(
            f"CREATE TABLE orders (id int {key}, sku varchar(20), qty int, note varchar(20), "
            f"changed_at {stamp} NULL)"
        )

    def add(self, id, at, sku="pen", qty=1, session=None):
        statement = "INSERT INTO orders (id, sku, qty, changed_at) VALUES (%s, %s, %s, %s)"
        if session:
            session.cursor().execute(statement, (id, sku, qty, at))
        else:
            self.sql(statement, id, sku, qty, at)

    def begin(self):
        session = self.database.connect()
        session.cursor().execute("BEGIN")
        return session

    def follow(self, *, key=(), zone="UTC", threshold=None, values=None, **loading):
        actor, name, database = operator(), f"Orders {next(numbers)}", self.database
        account = create_account(
            self.sandbox, database.kind, name, database.values | (values or {}), actor=actor
        )
        selection = select(account, database.path("orders"), actor=actor)
        save_format(selection, Format("table", time_zone=zone), actor=actor)
        self.dataflow = create_draft(selection, name, actor=actor)
        update_dataflow(self.dataflow, error_threshold=threshold, actor=actor)
        set_loading(self.dataflow, actor=actor, **{"delta_column": "changed_at"} | loading)
        schema = create_schema(self.sandbox, name, SCHEMA, actor=actor)
        self.dataset = create_dataset(name, schema, key=key, actor=actor)
        publish(self.dataflow, self.dataset, MAPPING, actor=actor)
        return self

    def attempt(self, **options):
        return finished(start_run(self.dataflow, actor=operator(), **options))

    def run(self, **options):
        run = self.attempt(**options)
        assert run.status == "success", run.errors or run.job.error
        return run

    @property
    def ids(self):
        return sorted(row["id"] for row in stored(self.dataset))

    @property
    def records(self):
        return sorted((row["id"], row["sku"], row["qty"]) for row in stored(self.dataset))
