"""The row filter, warnings and dry runs."""

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command

from apps.dataflows.models import Report
from apps.dataflows.runs import start_dry_run
from apps.dataflows.services import update_dataflow
from apps.datasets.diagnostics import failed_rows, quarantine_key, warned_rows
from apps.datasets.installation import get_lake
from apps.datasets.models import Batch, DataFile
from forebay.engine.quarantine import read_failed
from tests.factories import (
    MEMBER_MAPPING,
    finished,
    make_dataflow,
    members_csv,
    operator,
    run_to_end,
    stored,
)

DOUBLED = [
    *MEMBER_MAPPING[:3],
    {"sourceType": "EXPRESSION", "source": "points * 2", "destination": "points"},
]


@pytest.fixture
def flow(sandbox, tmp_path):
    def flow(content, **settings):
        (tmp_path / "a.csv").write_bytes(content)
        return make_dataflow(sandbox, tmp_path, **settings)

    return flow


def counts(run):
    return run.status, run.received, run.ingested, run.failed, run.skipped


def test_filter_drops_rows_before_they_are_judged_and_may_read_unmapped_columns(flow):
    dataflow = flow(members_csv(3, 2), row_filter='right(note, 1) < "3"')

    assert counts(run_to_end(dataflow)) == ("success", 5, 2, 0, 3)
    assert [row["id"] for row in stored(dataflow.dataset)] == ["m1", "m2"]


def test_row_that_the_filter_cannot_judge_fails_rather_than_vanishes(flow):
    run = run_to_end(flow(members_csv(3, 1), row_filter="points > 1", error_threshold=34))

    assert counts(run) == ("success", 4, 2, 1, 1)
    [row] = failed_rows(run.batches[0], actor=operator())
    assert row["id"] == "m4"
    assert any("row filter failed" in error["message"] for error in row["_errors"])


def test_skipped_rows_do_not_dilute_the_error_rate(flow):
    run = run_to_end(flow(members_csv(99, 1), row_filter='id < "m11"', error_threshold=10))

    assert counts(run) == ("failed", 100, 0, 3, 97)


def test_mistake_in_a_filter_is_refused_at_save(flow):
    with pytest.raises(ValidationError, match=r'row filter: at character 1.*"lower"'):
        update_dataflow(flow(members_csv(1)), row_filter='lowr(tier) == "x"', actor=operator())


def test_calculated_field_that_fails_fails_its_row_by_default(flow):
    run = run_to_end(flow(members_csv(1, 1), mapping=DOUBLED, error_threshold=50))

    assert (run.failed, run.warnings, run.errors[0]["code"]) == (1, 0, "MAPPER-3700-400")


def test_warning_leaves_null_and_lists_only_the_value_passed_in(flow):
    dataflow = flow(members_csv(1, 1), mapping=DOUBLED, allows_warnings=True)

    run = run_to_end(dataflow)

    assert (counts(run), run.warnings) == (("success", 2, 2, 0, 0), 1)
    assert [(entry["code"], entry["count"]) for entry in run.warning_list] == [
        ("MAPPER-3700-199", 1)
    ]
    assert [row["points"] for row in stored(dataflow.dataset)] == [2, None]
    [row] = warned_rows(run.batches[0], reveal=True, actor=operator())
    assert (row["points"], row["_line"], row["_errors"][0]["field"]) == ("lots", 3, "points")
    assert "email" not in row


def test_warning_in_a_required_field_also_fails_the_row(flow):
    mapping = [DOUBLED[3] | {"destination": "id"}, MEMBER_MAPPING[1]]

    run = run_to_end(
        flow(members_csv(1, 1), mapping=mapping, allows_warnings=True, error_threshold=50)
    )

    assert (run.failed, run.warnings) == (1, 1)
    assert [error["code"] for error in run.errors] == ["MAPPER-3700-400"]


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (members_csv(18, 2) + b"m0,a@x.example,tin,1,n\n", "success"),
        (members_csv(2) + b"m0,a@x.example,tin,1,n\n", "failed"),
        (b"id,email,level,points\nm1,a@x.example,gold,1\n", "failed"),
    ],
    ids=["within the threshold", "over it", "column gone"],
)
def test_dry_run_reports_what_the_run_then_does_and_stores_nothing(flow, lake, content, status):
    settings = {"allows_warnings": True, "error_threshold": 10, "row_filter": 'id != "m2"'}
    dataflow = flow(content, mapping=DOUBLED, **settings)

    dry = finished(start_dry_run(dataflow, actor=operator()))
    assert not (list(lake.rglob("*.parquet")) or Batch.objects.exists() or dataflow.ledger.exists())
    assert "tin" not in str(dry.sample)

    run = run_to_end(dataflow)
    same = {field.name for field in Report._meta.fields} - {"output_files", "output_bytes"}
    assert {name: getattr(dry, name) for name in same} == {
        name: getattr(run, name) for name in same
    }
    assert (dry.status, len(dry.sample)) == (status, run.rejected)


def test_dropped_and_hashed_values_are_in_no_file_row_log_or_email(flow, lake, smtp, capfd, caplog):
    actor = operator()
    actor.user.email = "ops@team.example"
    actor.user.save()
    content = members_csv(6, 2) + b"m0,member0@shop.example,tin,1,private-note-0\n"
    dataflow = flow(content, mapping=DOUBLED, allows_warnings=True, error_threshold=50)

    run = run_to_end(dataflow)

    assert (run.status, run.failed, run.warnings, len(smtp.messages)) == ("success", 1, 2, 1)
    call_command("dumpdata", "--all")
    bodies = [part.get_content() for part in smtp.messages[0].iter_parts()]
    files = [path.read_bytes() for path in lake.rglob("*") if path.is_file()]
    clear = repr([capfd.readouterr(), caplog.text, bodies, files, stored(dataflow.dataset)])
    sealed = DataFile.objects.exclude(table=dataflow.dataset.table).values_list("key", flat=True)
    decrypted = repr(list(read_failed(get_lake(), sealed, quarantine_key(run.batches[0]))))
    assert run.public_id in clear
    assert "shop.example" not in clear
    assert "private-note" not in clear + decrypted
    # Replay needs the failed row's own address, so that alone is kept, encrypted.
    assert decrypted.count("shop.example") == 1
