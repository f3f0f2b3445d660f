import pytest
from django.core.exceptions import PermissionDenied
from django.core.management import call_command

from apps.datasets.diagnostics import MASK, failed_rows, manifest
from apps.orgs.models import AuditEntry
from tests.factories import make_dataflow, make_member, members_csv, operator, run_to_end

RAGGED = "m9,ragged@shop.example,gold"


@pytest.fixture
def batch(sandbox, tmp_path):
    (tmp_path / "a.csv").write_bytes(members_csv(3, 1) + RAGGED.encode())
    return run_to_end(make_dataflow(sandbox, tmp_path, error_threshold=50)).batches[0]


def test_failed_row_has_its_place_and_reason_with_hashed_values_masked(batch, tmp_path):
    bad, ragged = failed_rows(batch, actor=operator())

    [error] = bad.pop("_errors")
    assert (error["code"], error["column"]) == ("1901", "points")
    source = {"id": "m4", "email": MASK, "tier": "gold", "points": "lots"}
    assert bad == source | {
        "_filename": str(tmp_path / "a.csv"),
        "_line": 5,
        "_row": f"{batch.public_id}-0-5",
    }
    assert (ragged["_corrupt_record"], ragged["_errors"][0]["code"]) == (MASK, "1401")


def test_revealing_needs_its_own_permission_and_is_audited(batch, sandbox):
    with pytest.raises(PermissionDenied):
        failed_rows(batch, reveal=True, actor=make_member(sandbox, "engineer"))
    steward = make_member(sandbox, "steward")

    bad, ragged = failed_rows(batch, reveal=True, actor=steward)

    assert (bad["email"], ragged["_corrupt_record"]) == ("member4@shop.example", RAGGED)
    assert AuditEntry.objects.get(action="Reveal").actor == steward.user.email


def test_no_row_value_is_in_the_database_and_none_of_a_bad_row_is_clear(batch, lake, capsys):
    call_command("dumpdata", "--all")
    everything = [capsys.readouterr().out.encode()]
    everything += [path.read_bytes() for path in lake.rglob("*") if path.is_file()]

    assert batch.public_id.encode() in everything[0]
    for value in (b"shop.example", b"private-note", b"lots"):
        assert not any(value in content for content in everything)


def test_manifest_counts_each_file(batch, tmp_path):
    [entry] = manifest(batch)

    assert (entry["path"], entry["received"], entry["rejected"]) == (str(tmp_path / "a.csv"), 5, 2)
