import csv
import io
import json

import polars as pl
import pytest
from django.core.exceptions import ValidationError

from apps.alerts.models import Incident
from apps.dataflows.replays import open_rows, replay_dataflow, replay_run, upload_corrections
from apps.dataflows.services import set_mapping, update_dataflow
from apps.datasets.diagnostics import failed_rows, failed_rows_csv, json_lines
from apps.datasets.revert import revert_batch
from apps.datasets.schemas import update_schema
from apps.sources.models import Upload
from apps.sources.selections import save_format
from forebay.engine.formats.base import Format
from tests.dataflows.counting import totals
from tests.factories import (
    MEMBER_MAPPING,
    MEMBER_SCHEMA,
    finished,
    make_dataflow,
    make_dataset,
    operator,
    run_to_end,
    stored,
)

HEADER = "id,email,tier,points,note\n"
ROWS = "a,a@x.example,gold,1,n\nb,b@x.example,GOLD,2,n\n=c,c@x.example,gold,lots,n\nd,ragged\n"


@pytest.fixture
def dataflow(sandbox, tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + ROWS)
    return make_dataflow(sandbox, tmp_path, error_threshold=100, on_change="replace")


@pytest.fixture
def run(dataflow):
    return run_to_end(dataflow)


def remap(dataflow, **expressions):
    rules = [rule for rule in MEMBER_MAPPING if rule["destination"] not in expressions]
    rules += [
        {"sourceType": "EXPRESSION", "source": source, "destination": destination}
        for destination, source in expressions.items()
    ]
    set_mapping(dataflow, rules, actor=operator())


def replay(run):
    return finished(replay_run(run, actor=operator()))


def counts(run):
    return run.status, run.received, run.ingested, run.failed, run.skipped


def ids(dataflow):
    return [row["id"] for row in stored(dataflow.dataset)]


def still_failed(run):
    return list(failed_rows(run.batches[0], actor=operator()))


def spreadsheet(run):
    text = b"".join(failed_rows_csv(run.batches, actor=operator())).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def upload(dataflow, rows, delimiter=","):
    writer = csv.DictWriter(file := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    content = [file.getvalue().encode()]
    return finished(upload_corrections(dataflow, "fixed.csv", content, actor=operator()))


def test_mended_rows_land_once_however_often_replay_is_pressed(dataflow, run):
    remap(dataflow, tier="lower(tier)")

    presses = [replay_run(run, actor=operator()) for _ in range(2)]

    assert [counts(finished(each)) for each in presses] == [
        ("success", 3, 1, 2, 0),
        ("success", 2, 0, 2, 0),
    ]
    assert ids(dataflow) == ["a", "b"]
    assert (run.failed, open_rows(run), open_rows(dataflow)) == (3, 2, 2)
    assert [row["_line"] for row in still_failed(run)] == [4, 5]
    assert totals() == {
        "received": 4,
        "ingested": 2,
        "failed": 2,
        "runs_failed": 0,
    }


def test_rows_land_after_the_schema_is_mended_and_open_ones_show_todays_errors(dataflow, run):
    looser = {"tier": {"type": "string"}, "points": {"type": "string", "title": "Points"}}
    schema = MEMBER_SCHEMA | {"properties": MEMBER_SCHEMA["properties"] | looser}
    update_schema(dataflow.dataset.schema, schema, actor=operator())
    remap(dataflow, points='id == "b" ? 1 / 0 : points')

    replay(run)

    assert ids(dataflow) == ["a", "=c"]
    assert [row["_errors"][0]["code"] for row in still_failed(run)] == ["3700", "1401"]


def test_whole_dataflow_replays_in_one_run_without_alerts(dataflow, run, tmp_path):
    (tmp_path / "b.csv").write_text(HEADER + "e,e@x.example,SILVER,5,n\n")
    run_to_end(dataflow)
    remap(dataflow, tier="lower(tier)")
    before = list(Incident.objects.values_list("occurrences", "resolved_at"))

    replayed = finished(replay_dataflow(dataflow, actor=operator()))

    assert (counts(replayed), len(replayed.batches)) == (("success", 4, 2, 2, 0), 2)
    assert ids(dataflow) == ["a", "b", "e"]
    assert list(Incident.objects.values_list("occurrences", "resolved_at")) == before


def test_mapping_that_needs_a_column_that_was_not_kept_is_refused(dataflow, run):
    remap(dataflow, tier="note")

    with pytest.raises(ValidationError, match="Replay needs note"):
        replay(run)


def test_rows_that_fail_again_keep_columns_that_todays_mapping_does_not_read(dataflow, run):
    remap(dataflow, tier='"none"')
    replay(run)
    remap(dataflow, tier="lower(tier)")

    assert replay(run).ingested == 1


def test_rows_that_todays_filter_drops_are_closed_as_skipped(dataflow, run):
    update_dataflow(dataflow, row_filter='points != "lots"', actor=operator())

    assert (counts(replay(run)), open_rows(run)) == (("success", 3, 0, 2, 1), 2)


def test_failed_run_is_retried_not_replayed(dataflow):
    update_dataflow(dataflow, error_threshold=None, actor=operator())
    failed = run_to_end(dataflow)

    assert open_rows(dataflow) == 0
    with pytest.raises(ValidationError, match="Retry a failed one"):
        replay(failed)
    with pytest.raises(ValidationError, match="stored nothing"):
        upload(dataflow, spreadsheet(failed))


def test_replacing_a_file_takes_its_replayed_rows_and_closes_its_open_ones(dataflow, run, tmp_path):
    remap(dataflow, tier="lower(tier)")
    replay(run)
    (tmp_path / "a.csv").write_text(HEADER + "b,b@x.example,gold,2,n\n")

    replacing = run_to_end(dataflow)
    assert (ids(dataflow), open_rows(dataflow)) == (["b"], 0)

    revert_batch(replacing.batches[0], reload_source=False, actor=operator())
    assert (ids(dataflow), open_rows(dataflow)) == (["a", "b"], 2)


def test_reverting_a_replay_opens_its_rows_and_reverting_their_batch_takes_them(dataflow, run):
    remap(dataflow, tier="lower(tier)")

    revert_batch(replay(run).batches[0], reload_source=False, actor=operator())
    assert (ids(dataflow), open_rows(run)) == (["a"], 3)
    assert totals()["failed"] == 3

    replay(run)
    revert_batch(run.batches[0], reload_source=True, actor=operator())
    assert (ids(dataflow), open_rows(run)) == ([], 0)
    run_to_end(dataflow)
    assert ids(dataflow) == ["a", "b"]


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_corrected_spreadsheet_lands_once_with_masked_and_escaped_cells_intact(
    dataflow, run, delimiter
):
    _, lots, ragged = spreadsheet(run)
    assert (lots["id"], lots["email"]) == ("'=c", "********")
    fixed = [lots | {"points": "3"}, ragged | {"id": "d", "email": "c@x.example"}]

    assert counts(upload(dataflow, fixed, delimiter)) == ("success", 2, 2, 0, 0)
    assert counts(upload(dataflow, fixed, delimiter)) == ("success", 2, 0, 0, 2)

    _, c, d = stored(dataflow.dataset)
    assert (c["id"], c["points"], d["points"]) == ("=c", 3, None)
    assert c["emailHash"] == d["emailHash"]
    assert ([row["id"] for row in still_failed(run)], Upload.objects.count()) == (["b"], 0)


def test_correction_that_still_fails_stays_open_as_corrected(dataflow, run):
    upper = spreadsheet(run)[0]

    assert upload(dataflow, [upper | {"tier": "Gold"}]).failed == 1

    assert (still_failed(run)[0]["tier"], still_failed(run)[0]["email"]) == ("Gold", "********")
    remap(dataflow, tier="lower(tier)")
    assert replay(run).ingested == 1


def test_file_that_is_not_a_download_of_this_dataflow_is_refused(dataflow, run, sandbox, tmp_path):
    row = spreadsheet(run)[0]

    for flow, rows, cause in (
        (dataflow, [row | {"_row": "7"}], "Row 1 needs the _row"),
        (dataflow, [row, row], "Row 2 repeats"),
        (make_dataflow(sandbox, tmp_path), [row], "did not fail in this dataflow"),
    ):
        with pytest.raises(ValidationError, match=cause):
            upload(flow, rows)
    assert not Upload.objects.exists()


def nested(sandbox, path, kind):
    mapping = [*MEMBER_MAPPING[:3], {"source": "club.points", "destination": "points"}]
    dataflow = make_dataflow(sandbox, path, mapping=mapping, error_threshold=100)
    save_format(dataflow.selection, Format(kind), actor=operator())
    return dataflow


RECORD = {"id": "a", "email": "a@x.example", "tier": "gold", "club": {"points": 1.5, "pin": "1234"}}


@pytest.mark.parametrize("kind", ["json", "parquet"])
def test_nested_rows_replay_with_their_types_and_without_what_was_not_read(sandbox, tmp_path, kind):
    frame = pl.DataFrame([RECORD])
    (frame.write_ndjson if kind == "json" else frame.write_parquet)(tmp_path / "a")
    dataflow = nested(sandbox, tmp_path, kind)
    run = run_to_end(dataflow)
    assert still_failed(run)[0]["club"] == {"points": 1.5}

    remap(dataflow, points="club.pin")
    with pytest.raises(ValidationError, match=r"needs club\.pin"):
        replay(run)
    remap(dataflow, points="club.points + 0.5")
    replay(run)

    assert [row["points"] for row in stored(dataflow.dataset)] == [2]


def test_json_of_the_wrong_shape_is_corrected_as_json_lines(sandbox, tmp_path):
    (tmp_path / "a").write_text(json.dumps(RECORD | {"tier": ["gold"], "id": 12345678901234567890}))
    dataflow = nested(sandbox, tmp_path, "json")
    [row] = still_failed(run_to_end(dataflow))

    content = json_lines([row | {"tier": "gold", "club": {"points": 2}}])
    finished(upload_corrections(dataflow, "fixed.jsonl", content, actor=operator()))

    [record] = stored(dataflow.dataset)
    assert (record["id"], record["tier"], record["points"]) == ("12345678901234567890", "gold", 2)


def test_new_name_of_a_key_that_was_not_kept_is_refused_not_read_as_null(sandbox, tmp_path):
    (tmp_path / "a").write_text(json.dumps({"id": "a", "email": "a@x", "level": "gold", "club": 1}))
    dataflow = nested(sandbox, tmp_path, "json")
    run = run_to_end(dataflow)

    save_format(dataflow.selection, Format("json", aliases=(("level", "tier"),)), actor=operator())

    with pytest.raises(ValidationError, match="Replay needs level"):
        replay(run)


@pytest.mark.parametrize("name", ["_filename", "_line", "_row", "_errors"])
def test_source_column_named_like_one_of_the_downloads_keeps_its_value(sandbox, tmp_path, name):
    (tmp_path / "a.csv").write_text(f"{name},email,points\nown,a@x.example,lots\n")
    mapping = [{"source": f"${{{name}}}", "destination": "id"}, *MEMBER_MAPPING[1::2]]
    dataflow = make_dataflow(sandbox, tmp_path, mapping=mapping, error_threshold=100)
    [row] = spreadsheet(run_to_end(dataflow))

    upload(dataflow, [row | {"points": "1"}])

    assert ids(dataflow) == ["own"]


@pytest.mark.parametrize("text", [" a ", "a\r\nb", "-5", "'-5", "NA", "null", '"', "\ta", "'"])
def test_cells_that_are_left_alone_come_back_as_they_were(sandbox, tmp_path, text):
    rows = [["id", "email", "tier", "points"], [text, "a@x.example", "gold", "lots"]]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    dataflow = make_dataflow(sandbox, tmp_path, error_threshold=100)
    [row] = spreadsheet(run_to_end(dataflow))

    upload(dataflow, [row | {"points": "1"}])

    assert ids(dataflow) == [text]


def test_typed_number_of_a_corrected_row_is_not_read_by_the_decimal_mark(sandbox, tmp_path):
    pl.DataFrame({"typed": [1.234], "text": ["x"]}).write_parquet(tmp_path / "a")
    fields = {name: {"type": "number"} for name in ("typed", "text")}
    dataflow = make_dataflow(
        sandbox,
        tmp_path,
        dataset=make_dataset(sandbox, {"properties": fields}),
        mapping=[{"source": name, "destination": name} for name in fields],
        error_threshold=100,
    )
    save_format(dataflow.selection, Format("parquet", decimal_mark=","), actor=operator())
    [row] = spreadsheet(run_to_end(dataflow))

    upload(dataflow, [row | {"text": "1.234"}])

    assert stored(dataflow.dataset) == [{"typed": 1.234, "text": 1234}]
