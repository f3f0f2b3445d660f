"""The commands, each in a process of its own."""

import gzip
import json
import resource

import pyarrow.parquet as pq
import pytest

from tests.factories import MEMBER_MAPPING, MEMBER_SCHEMA, members_csv
from tests.servers import Installation


@pytest.fixture
def members(tmp_path):
    """The options that give the members' schema and mapping."""
    (tmp_path / "schema.json").write_text(json.dumps(MEMBER_SCHEMA))
    (tmp_path / "mapping.json").write_text(json.dumps(MEMBER_MAPPING))
    return ["--schema", tmp_path / "schema.json", "--mapping", tmp_path / "mapping.json"]


def ingest(forebay, source, *options, code=0, **process):
    done = forebay.run("ingest", source, "--dataset", "Members", "--json", *options, **process)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
    return json.loads(done.stdout) if done.stdout else done.stderr


def output(forebay, *arguments):
    return [json.loads(line) for line in forebay.run(*arguments).stdout.splitlines()]


def test_fresh_home_gives_back_what_went_in(tmp_path):
    forebay = Installation(tmp_path / "new" / "home")
    source = tmp_path / "a.csv.gz"
    text = "branch;id;price;day\n00420;7300000000000000111;1.5;2027-01-02\nNA;NA;;\n"
    source.write_bytes(gzip.compress(text.encode("utf-8-sig")))

    assert ingest(forebay, source)["ingested"] == 2
    assert ingest(forebay, source)["received"] == 0

    assert output(forebay, "export", "members") == [
        {"branch": "00420", "id": 7300000000000000111, "price": 1.5, "day": "2027-01-02"},
        {"branch": "NA", "id": None, "price": None, "day": None},
    ]
    forebay.run("export", "Members", "--output", tmp_path / "out.parquet")
    assert pq.read_schema(tmp_path / "out.parquet").names == ["branch", "id", "price", "day"]


def test_s3_prefix_continues_with_its_mapping_and_threshold(forebay, s3, members):
    forebay.environment |= s3.environment
    bucket = s3.new_bucket()
    s3.put(bucket, "loyalty/a.csv", members_csv(996, 4))

    first = ingest(forebay, f"s3://{bucket}/loyalty", *members, "--error-threshold", 10)
    s3.put(bucket, "loyalty/b.csv", members_csv(9, 1))
    second = ingest(forebay, f"s3://{bucket}/loyalty/")

    [error] = first.pop("errors")
    run = first.pop("run")
    counts = {"received": 1000, "ingested": 996, "failed": 4, "warnings": 0, "skipped": 0}
    assert first == {"status": "success", **counts, "inserted": 996, "updated": 0, "removed": 0}
    assert (error["code"], error["count"], second["ingested"]) == ("INGEST-1901-400", 4, 9)
    assert [row["id"] for row in output(forebay, "failed", run)] == [
        "m997",
        "m998",
        "m999",
        "m1000",
    ]
    assert {len(row["emailHash"]) for row in output(forebay, "export", "Members")} == {64}


def test_failed_run_exits_1_and_emails_without_a_worker(forebay, smtp, tmp_path, members):
    forebay.environment["EMAIL_URL"] = smtp.url
    code = "from apps.orgs.models import User; User.objects.update(email='ops@team.example')"
    forebay.run("shell", "-c", code)
    (tmp_path / "a.csv").write_bytes(members_csv(7, 3))

    result = ingest(forebay, tmp_path / "a.csv", *members, code=1)

    [message] = smtp.messages
    assert result["run"] in message.get_body("plain").get_content()


def test_question_is_asked_before_anything_is_saved(forebay, tmp_path):
    (tmp_path / "a.csv").write_text("day\n01/02/2024\n")

    assert "--date-order dmy" in ingest(forebay, tmp_path / "a.csv", code=2)
    ingest(forebay, tmp_path / "a.csv", "--date-order", "dmy")

    assert output(forebay, "export", "Members") == [{"day": "2024-02-01"}]


def test_undecodable_file_names_the_setting_that_mends_it(forebay, tmp_path):
    (tmp_path / "a.csv").write_bytes("town\nBesançon\n".encode("cp1252"))

    assert "encoding" in ingest(forebay, tmp_path / "a.csv", code=1)["errors"][0]["description"]
    ingest(forebay, tmp_path / "a.csv", "--encoding", "windows-1252")

    assert output(forebay, "export", "Members") == [{"town": "Besançon"}]


def test_full_disk_fails_the_run_and_the_next_one_works(forebay, tmp_path, members):
    (tmp_path / "a.csv").write_bytes(members_csv(150_000))

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    result = ingest(forebay, tmp_path / "a.csv", *members, code=1, preexec_fn=limit_files)

    assert "disk that holds Forebay's data is full" in result["errors"][0]["description"]
    assert list(forebay.home.rglob("*.parquet")) == []
    assert ingest(forebay, tmp_path / "a.csv")["ingested"] == 150_000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ingest", "nowhere.csv", "--dataset", "a"], "no file or folder nowhere.csv"),
        (["ingest", "", "--dataset", "a"], "source: it cannot be empty"),
        (["export", "\udcff"], "not valid text"),
        (["export", "nothing"], "no dataset nothing"),
        (["failed", "1", "--sandbox", "dev"], "no sandbox dev"),
        (["signin-link", "nobody@team.example"], "No active user"),
        (["imgest"], "no command imgest"),
    ],
)
def test_wrong_call_exits_2_with_its_cause(forebay, arguments, cause):
    done = forebay.run(*arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_dry_run_leaves_no_trace_and_the_run_then_agrees(forebay, tmp_path, members):
    (tmp_path / "a.csv").write_bytes(members_csv(8, 2))
    options = [*members, "--error-threshold", 50, "--filter", 'id != "m1"']

    dry = ingest(forebay, tmp_path / "a.csv", *options, "--dry-run")

    assert "There are: none" in forebay.run("export", "Members").stderr
    assert (dry["run"], dry["ingested"], dry["failed"], dry["skipped"]) == (None, 7, 2, 1)
    records = {"inserted": 7, "updated": 0, "removed": 0}
    assert ingest(forebay, tmp_path / "a.csv", *options) | {"run": None} == dry | records
    assert ingest(forebay, tmp_path / "a.csv", "--dry-run")["received"] == 0


def test_first_dry_run_reports_the_columns_that_a_run_would_add(forebay, tmp_path, members):
    (tmp_path / "a.csv").write_text("id,emailHash,visits\nm1,x,7\n")
    options = ["--dataset", "a", *members[:2], "--add-new-columns", "--dry-run"]

    done = forebay.run("ingest", tmp_path / "a.csv", *options)

    assert "Added to the schema and the mapping: visits" in done.stderr


def test_failed_rows_come_back_by_correction_and_by_a_new_mapping(forebay, tmp_path, members):
    (tmp_path / "a.csv").write_bytes(members_csv(1, 2))
    run = ingest(forebay, tmp_path / "a.csv", *members, "--error-threshold", 100)["run"]
    (tmp_path / "fixed.csv").write_text(
        forebay.run("failed", run, "--csv").stdout.replace("lots", "2", 1)
    )
    (tmp_path / "mapping.json").write_text(json.dumps(MEMBER_MAPPING[:3]))

    [corrected] = output(forebay, "replay", run, "--corrected", tmp_path / "fixed.csv", "--json")
    [remapped] = output(forebay, "replay", run, "--mapping", tmp_path / "mapping.json", "--json")

    assert [(each["ingested"], each["failed"]) for each in (corrected, remapped)] == [
        (1, 1),
        (1, 0),
    ]
    assert [row["points"] for row in output(forebay, "export", "Members")] == [1, 2, None]


def test_mapping_alone_gives_a_schema_with_only_its_destinations(forebay, tmp_path, members):
    (tmp_path / "a.csv").write_bytes(members_csv(1))

    ingest(forebay, tmp_path / "a.csv", *members[2:])

    [row] = output(forebay, "export", "Members")
    assert (list(row), row["points"]) == (["id", "emailHash", "tier", "points"], 1)


def test_failed_first_try_is_inferred_afresh_and_drift_has_its_options(forebay, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "a.csv").write_text("id;tier\n1;gold, old\n")
    ingest(forebay, folder, "--delimiter", ",", "--header-line", 1, code=1)
    ingest(forebay, folder)
    (folder / "b.csv").write_text("key;other\n2;x\n")

    assert ingest(forebay, folder, code=1)["errors"][0]["code"] == "INGEST-1908-400"
    ingest(forebay, folder, "--alias", "key=id", "--optional", "tier")

    assert output(forebay, "export", "Members") == [
        {"id": 1, "tier": "gold, old"},
        {"id": 2, "tier": None},
    ]
