import errno
import hashlib
import io
import random
import threading
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import polars as pl
import pyarrow.parquet as pq
import pytest

from forebay.engine import load, pipeline, transform, writer
from forebay.engine.errors import Code, LoadError
from forebay.engine.formats.base import POSITION, Format
from forebay.engine.lake import Lake, storage_errors
from forebay.engine.plan import BATCH, INPUT, Plan
from forebay.engine.prep.mapping import by_name, hashed
from forebay.engine.quarantine import read_failed
from forebay.engine.schema.parse import parse_schema
from tests.engine.loading import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    INTEGER,
    KEY,
    MONEY,
    TEXT,
    array,
    as_input,
    calculated,
    map_of,
    obj,
    rule,
    run,
)

MEMBERS = obj("id", id=TEXT, points=INTEGER, tier={**TEXT, "enum": ["gold", "basic"]})
CSV = "id,points,tier,note\nm1,10,gold,a\n,x,gold,b\nm3,NA,tin,c\nm4,1\nm5,5,,e\n"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(load, "Pipeline", partial(pipeline.Pipeline, piece_size=2048))


def test_good_rows_land_and_bad_rows_are_kept_with_their_reasons(tmp_path):
    loaded = run(tmp_path, MEMBERS, CSV)

    assert loaded.records(hidden=True) == [
        {"id": "m1", "points": 10, "tier": "gold", BATCH: 7, INPUT: 1, POSITION: 2},
        {"id": "m5", "points": 5, "tier": None, BATCH: 7, INPUT: 1, POSITION: 6},
    ]
    first, second, short = loaded.failed()
    assert (first.position, first.values) == (3, {"id": None, "points": "x", "tier": "gold"})
    assert [(e.code, e.column) for e in first.errors] == [
        (Code.TYPE, "points"),
        (Code.REQUIRED, "id"),
    ]
    assert second.errors[0].message == "The value is not one of those allowed: gold, basic."
    assert (short.position, short.values, short.raw.strip()) == (5, {}, "m4,1")
    assert (loaded.outcome.received, loaded.outcome.rejected) == (5, 3)
    assert loaded.outcome.codes == dict.fromkeys(
        [Code.TYPE, Code.REQUIRED, Code.ENUM, Code.UNPARSABLE], 1
    )
    assert loaded.outcome.unread == {"note"}


def test_a_row_counts_once_per_code(tmp_path):
    loaded = run(tmp_path, obj("a", a=INTEGER, b=INTEGER), "a,b\nx,y\n")

    assert loaded.outcome.codes == {Code.TYPE: 1}
    assert [fault.field for fault in loaded.outcome.faults] == ["a", "b"]


def test_files_hold_the_schemas_types_and_cheap_hidden_columns(tmp_path):
    schema = obj(n=INTEGER, at=INSTANT, cost=MONEY, tags=map_of(array(obj(a=TEXT))))
    loaded = run(tmp_path, schema, [{"n": n} for n in range(5000)])

    [stored] = loaded.outcome.files
    file = pq.ParquetFile(tmp_path / stored.key)
    assert list(file.schema_arrow)[:-3] == list(loaded.root.arrow_schema)
    assert file.schema_arrow.names[-3:] == [BATCH, INPUT, POSITION]
    assert (stored.rows, stored.size) == (5000, (tmp_path / stored.key).stat().st_size)
    chunks = file.metadata.row_group(0).to_dict()["columns"]
    assert sum(chunk["total_compressed_size"] for chunk in chunks[-3:]) < 5000


def test_long_distinct_text_survives_its_own_encoding(tmp_path):
    texts = [None if n % 50 == 0 else f"{n:064}" for n in range(40_000)]

    loaded = run(tmp_path, obj(a=TEXT), pl.DataFrame({"a": texts}))

    assert pq.read_table(tmp_path / loaded.keys[0])["a"].to_pylist() == texts
    assert pl.read_parquet(tmp_path / loaded.keys[0])["a"].to_list() == texts


def test_many_small_inputs_give_one_file(tmp_path):
    inputs = [f"id,points,tier\nm{n},{n if n % 10 else 'x'},gold\n" for n in range(1, 60)]

    loaded = run(tmp_path, MEMBERS, *inputs, "id,points,tier\n")

    [stored] = loaded.outcome.files
    assert (stored.first_input, stored.last_input, len(loaded.outcome.quarantine)) == (1, 59, 1)
    assert [row.input for row in loaded.failed()] == [10, 20, 30, 40, 50]
    assert [loaded.outcome.inputs[n].received for n in (59, 60)] == [1, 0]


def test_a_header_alone_gives_no_file(tmp_path):
    outcome = run(tmp_path, MEMBERS, "id,points,tier\n").outcome

    assert (outcome.received, outcome.files, outcome.quarantine) == (0, [], [])


@pytest.mark.parametrize("seed", range(3))
def test_every_row_is_accounted_for_in_source_order(tmp_path, monkeypatch, small_pieces, seed):
    monkeypatch.setattr(transform, "MAX_CELLS", 100)
    monkeypatch.setattr(writer, "GROUP_ROWS", 50)
    monkeypatch.setattr(writer, "MAX_CHUNKS", 12)
    rng = random.Random(seed)
    lines = {"m,1,gold": True, "m, 2 ,": True, "m,x,gold": False, ",1,tin": False, "m,1": False}
    files = [rng.choices(list(lines), k=rng.choice([1, 5, 600])) for _ in range(5)] + [
        [*lines] * 99
    ]
    totals = []

    loaded = run(
        tmp_path,
        MEMBERS,
        *("\n".join(["id,points,tier", *file]) for file in files),
        progress=lambda *now: totals.append((*now, threading.current_thread())),
    )

    places = [(n, at, lines[line]) for n, f in enumerate(files, 1) for at, line in enumerate(f, 2)]
    good = [(row[INPUT], row[POSITION], True) for row in loaded.records(hidden=True)]
    bad = [(row.input, row.position, False) for row in loaded.failed()]
    assert good == [place for place in places if place[2]]
    assert bad == [place for place in places if not place[2]]
    assert len(loaded.keys) > 1
    assert sum(file.rows for file in loaded.outcome.files) == len(good)
    assert (loaded.outcome.received, loaded.outcome.rejected) == totals[-1][:2]
    assert totals[-1][:2] == (len(places), len(bad))
    assert {total[3] for total in totals} == {threading.current_thread()}


def random_schema(rng, depth):
    kind = rng.choice([obj, obj, array, map_of, None]) if depth else None
    if kind is obj:
        return obj(**{name: random_schema(rng, depth - 1) for name in ("a", "b.c", "*")})
    if kind:
        return kind(random_schema(rng, depth - 1))
    return rng.choice([TEXT, INTEGER, DOUBLE, BOOLEAN, DATE, INSTANT, MONEY])


def random_value(rng, schema):
    if rng.random() < 0.2:
        return None
    if "properties" in schema:
        return {name: random_value(rng, child) for name, child in schema["properties"].items()}
    if "items" in schema:
        return [random_value(rng, schema["items"]) for _ in range(rng.randrange(3))]
    if "additionalProperties" in schema:
        keys = rng.sample(["k", 'é"', ""], rng.randrange(3))
        return {key: random_value(rng, schema["additionalProperties"]) for key in keys}
    choices = [
        (TEXT, ["", "NA", ' "a\\b"\n\x01', "00420", "a long text that is not kept inline 🙂"]),
        (INTEGER, [rng.randint(-(2**63), 2**63 - 1), 0]),
        (DOUBLE, [rng.random(), 1e300, "NaN", "-Infinity"]),
        (BOOLEAN, [True, False]),
        (DATE, ["2024-02-29", "0001-01-01"]),
        (INSTANT, ["2024-03-09T07:05:00Z", "1969-12-31T23:59:59.000001Z"]),
        (MONEY, ["1234567890123456789012.34", "-0.50"]),
    ]
    return rng.choice(next(values for kind, values in choices if kind is schema))


@pytest.mark.parametrize("seed", range(12))
def test_nested_values_come_back_as_they_went_in(tmp_path, seed):
    rng = random.Random(seed)
    names = ("x", "^y$", "*", "step0")
    schema = obj("id", id=INTEGER, **{name: random_schema(rng, 3) for name in names})
    rows = [(random_value(rng, schema) or {"id": None}) for _ in range(60)]

    loaded = run(tmp_path, schema, rows)

    assert loaded.records() == [row for row in rows if row["id"] is not None]
    assert len(loaded.failed()) == sum(row["id"] is None for row in rows)


def test_parquet_inputs_may_differ_in_their_types(tmp_path):
    loaded = run(
        tmp_path,
        obj(n=INTEGER, at=INSTANT),
        pl.DataFrame({"n": [1.0, float("nan")], "at": [datetime(2024, 1, 2)] * 2}),
        pl.DataFrame({"n": ["2", "x"], "at": [0, 0]}),
    )

    assert [row["n"] for row in loaded.records()] == [1, 2]
    assert [row.values for row in loaded.failed()] == [
        {"n": "NaN", "at": "2024-01-02T00:00:00Z"},
        {"n": "x", "at": 0},
    ]


def test_no_file_holds_the_clear_text_of_a_hashed_or_dropped_column(tmp_path):
    text = "email,n,note\n Ida@Shop.example,1,private-note\nbob@shop.example,x,private-note\n"
    mapping = [calculated(hashed("email"), "email"), rule("n", "n")]

    loaded = run(tmp_path, obj(email=TEXT, n=INTEGER), text, mapping=mapping)

    assert loaded.records()[0]["email"] == hashlib.sha256(b"ida@shop.example").hexdigest()
    assert loaded.failed()[0].values == {"email": "bob@shop.example", "n": "x"}
    with pytest.raises(OSError, match="encrypt"):
        pq.read_table(tmp_path / loaded.outcome.quarantine[0].key)
    assert "shop.example" not in repr(loaded.outcome)


def test_failed_rows_need_the_right_key_and_an_untouched_file(tmp_path):
    loaded = run(tmp_path, MEMBERS, CSV)
    key = loaded.outcome.quarantine[0].key
    content = bytearray((tmp_path / key).read_bytes())
    (tmp_path / "copy").write_bytes(content)

    for file, secret in ((key, bytes(32)), ("copy", KEY)):
        with pytest.raises(LoadError, match="another encryption key"):
            list(read_failed(loaded.lake, [file], secret))
    content[30] ^= 1
    (tmp_path / key).write_bytes(content)
    with pytest.raises(LoadError, match="damaged"):
        loaded.failed()


def test_without_diagnostics_bad_rows_are_only_counted(tmp_path):
    loaded = run(tmp_path, MEMBERS, CSV, diagnostics=False)

    assert loaded.outcome.rejected == 3
    assert [path.name for path in (tmp_path / "batch").iterdir()] == ["part-00000.parquet"]


def test_progress_can_stop_a_load_and_no_thread_is_left(tmp_path, small_pieces):
    before = threading.active_count()

    def stop(received, rejected, size):
        if received > 3000:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        run(tmp_path, MEMBERS, "id,points,tier\n" + "m,1,gold\n" * 50_000, progress=stop)
    assert threading.active_count() == before


@pytest.mark.parametrize("room", [0, 10, 400])
@pytest.mark.filterwarnings("error")
def test_a_full_disk_is_named(tmp_path, room):
    class Full(io.BytesIO):
        def write(self, content):
            if self.tell() + len(content) > room:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content)

    class FullLake(Lake):
        @contextmanager
        def create(self, key):
            with storage_errors():
                yield Full()

    with pytest.raises(LoadError, match="disk that holds Forebay's data is full"):
        run(tmp_path, MEMBERS, CSV, lake=FullLake(str(tmp_path)))


def test_a_fault_of_a_later_file_ends_the_load(tmp_path):
    with pytest.raises(LoadError) as raised:
        run(tmp_path, MEMBERS, CSV, "id,tier\nm1,gold\n")

    assert raised.value.code is Code.MISSING_COLUMN


def test_a_preview_shows_each_of_the_first_rows_in_order():
    plan = Plan(MEMBERS, by_name(parse_schema(MEMBERS), None), Format())

    rows = load.preview_mapping(plan, as_input(CSV)[1], limit=3)

    assert rows[0] == {"record": {"id": "m1", "points": 10, "tier": "gold"}, "errors": []}
    assert [row["record"] for row in rows[1:]] == [None, None]
    assert [(e["code"], e["field"]) for e in rows[2]["errors"]] == [("INGEST-1902-400", "tier")]
