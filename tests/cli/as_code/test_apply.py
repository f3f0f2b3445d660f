from datetime import time
from ipaddress import ip_network
from pathlib import Path
from zoneinfo import ZoneInfo

from django.utils import timezone

from apps.alerts.services import set_subscriptions, subscriptions_of
from apps.dataflows.drafts import draft_from_path
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.schedules import start_due_runs
from apps.datasets.models import Dataset, Schema
from apps.datasets.models.schemas import tenant_id
from apps.orgs.actors import inside
from apps.sources.models import Account
from tests.cli.as_code.using import ENVIRONMENT, applied, audited, changes, dumped, edited, refused
from tests.factories import (
    make_dataflow,
    make_member,
    make_organisation,
    make_sandbox,
    members_csv,
    operator,
    run_to_end,
    stored,
)

SMALL = """\
version: 1
schemas:
  members:
    name: Members
    definition: {type: object, properties: {id: {type: string}, points: {type: integer}}}
datasets:
  members: {name: Members, schema: members}
accounts:
  folder: {name: Folder, kind: local, trusted: true, settings: {root: ROOT}}
dataflows:
  members: {name: Members, account: folder, dataset: members}
"""


def test_every_kind_of_resource_comes_back_the_same_in_another_organisation(full):
    other = make_organisation()

    assert dumped(full.sandbox) == full.text
    applied(dumped(full.sandbox), other, environment=ENVIRONMENT, trusts=["shop"])

    assert dumped(other) == full.text
    assert "secret-of-the-tests" not in full.text
    assert full.plan.signing_secrets["On call"].startswith("whsec_")
    with inside(other):
        namespace = f"_{tenant_id(other.organisation)}"
        schema = Schema.objects.get(slug="visits")
        assert (
            "country"
            in schema.document["properties"][namespace]["properties"]["from"]["properties"]
        )
        assert schema.identities.get(is_primary=True).path == f"{namespace}.visitor"
        assert Dataflow.objects.get(slug="clicks").rules[-1]["source"] == namespace
        trusted = Account.objects.filter(is_trusted=True).values_list("slug", flat=True)
        assert list(trusted) == ["shop"]


def test_second_apply_changes_and_audits_nothing_even_if_values_are_respelt(full):
    text = edited(full.text, "tags: [crm, eu]", "tags: [' crm', eu, EU]")
    text = edited(text, "30 6 * *", "30  6 * *")
    text = edited(text, "user: postgres", "user: postgres\n      port: 5432")
    before = audited(full.sandbox)
    everything = {"environment": ENVIRONMENT, "updates": ["bucket", "shop", "site", "On call"]}

    assert changes(applied(text, full.sandbox)) == {}
    assert changes(applied(text, full.sandbox, **everything)) == {}
    assert audited(full.sandbox) == before


def test_only_a_tick_to_come_starts_a_run_and_the_dataflows_then_work(full):
    start_due_runs(timezone.now())

    with inside(full.sandbox):
        assert not Run.objects.exists()
        nightly = Dataflow.objects.get(slug="nightly")
        assert nightly.schedule.next_at.astimezone(ZoneInfo("Europe/Oslo")).time() == time(6, 30)
        assert run_to_end(nightly).ingested == 3
        assert run_to_end(Dataflow.objects.get(slug="table")).status == "success"
        # The column that was left out stays out, although the dataflow adds new ones.
        assert run_to_end(nightly).status == "success"
        assert set(stored(nightly.dataset)[0]) == {"id", "emailHash", "tier", "points"}
    assert changes(applied(full.text, full.sandbox)) == {}


def test_plan_names_each_change_and_makes_none(full):
    text = edited(full.text, "error_threshold: 2.5", "error_threshold: 5")
    text = edited(text, "  by_hand:", "  by_foot:")
    text = edited(text, "        volume:\n          enabled: false\n", "")
    text = edited(text, "minimum: 0", "minimum: 0\n        town:\n          type: string")
    text = edited(text, "path: members/*.csv", "path: members/a.csv")
    before = audited(full.sandbox)

    plan = applied(text, full.sandbox, only_plan=True)

    assert changes(plan) == {
        "change schemas.members": ['definition.properties.town: (not set) -> {"type": "string"}'],
        "create dataflows.by_foot": [],
        "change dataflows.nightly": [
            'path: "members/*.csv" -> "members/a.csv"',
            "error_threshold: 2.5 -> 5",
            'alerts.rules.volume: {"enabled": false} -> (not set)',
        ],
        "only here dataflows.by_hand": [],
    }
    assert (dumped(full.sandbox), audited(full.sandbox)) == (full.text, before)
    assert changes(applied(text, full.sandbox)) == changes(plan)
    assert "  by_hand:" in dumped(full.sandbox)


def test_changes_reach_existing_resources(full):
    text = full.text
    for old, new in {
        "name: Place": "name: Where",
        "key: [id]": "key: [id, tier]",
        "P90D": "P30D",
        "namespace: Event\n": "namespace: Event\n        primary: true\n",
        "namespace: Email\n        primary: true\n": "namespace: Email\n",
        "    enabled: false\n    upload": "    upload",
        "      points: points\n": "      points:\n        expression: points + 1\n",
        "detect: true\n      encoding: utf-8": 'kind: delimited\n      delimiter: "\\t"',
        "06:30:00+02": "07:30:00+02",
        "columns: [id, changed_at]": "columns: [id, note, changed_at]",
        "look_back: 90m": "look_back: 2d",
        "rules: [failure, delay]": "rules: [failure]",
        "threshold: 30": "threshold: 45",
    }.items():
        text = edited(text, old, new)

    applied(text, full.sandbox)

    assert dumped(full.sandbox) == text


def test_refusals_name_their_line_and_undo_the_rest(full):
    with inside(full.sandbox):
        run_to_end(Dataflow.objects.get(slug="nightly"))
    text = edited(full.text, "name: Place", "name: Where")
    for old, new, line, words in [
        ("type: integer\n          minimum: 0", "type: boolean", "definition:", "holds data"),
        ("key: [id]", "key: [tier]", "key: [tier]", "only while the dataset has no records"),
        ("schema: members", "schema: membres", "schema: membres", "Did you mean members?"),
        ("schema: members", "schema: visits", "schema: visits", "keeps its schema"),
        ("$ref: data_types/place", "$ref: data_types/p", "$ref: data_types/p", "Neither the file"),
        ("$ref: data_types/place", "$ref: field_groups/browsing", "browsing:", "in a circle"),
        ("    profile: true\n", "", "visits:", "cannot be undone"),
        ("account: site", "account: shop", "account: shop", "keeps its account"),
        ("public/members", "public/other", "path: public/other", "keeps its table"),
        ("members/*.csv", "nothing.csv", "path: nothing.csv", "does not exist"),
        ("points: points", "pints: points", "pints: points", "no such field"),
        ("date_order: dmy", "date_order: ymd", "format:", "dmy or mdy"),
        ("on_change: replace", "on_change: swap", "on_change: swap", "not a valid choice"),
        ("threshold: 2.5", "threshold: 250", "error_threshold: 250", "100"),
        ("30 6 * * MON-FRI", "30 6", "cron: 30 6", "five fields"),
        ("06:30:00+02:00", "06:30:00", "start: 2021-06-01T06:30:00", "needs a time zone"),
        ("frequency: day", "backfill: false\n      frequency: day", "backfill: false", "loaded"),
        ("rules: [stalled]", "rules: [stall]", "rules: [stall]", "Did you mean stalled?"),
        ("destination: Data team", "destination: Data", "- destination: Data", "Neither"),
        ("kind: s3", "kind: s4", "kind: s4", "not a kind of account"),
        ("user: postgres", "password: hunter2", "password: hunter2", "ACCOUNT_SHOP_PASSWORD"),
    ]:
        blamed, message = refused(edited(text, old, new), full.sandbox)
        assert (blamed, words in message, "hunter2" in message) == (line, True, False), message


def test_existing_account_stays_and_paths_follow_its_root(full, s3):
    live = make_sandbox(full.sandbox.organisation, "live")
    bucket = s3.new_bucket()
    s3.put(bucket, "members/a.csv", members_csv(7))
    own = full.text.replace(full.bucket, bucket).partition("dataflows:")[0]
    applied(
        own.replace("destination: Data team", "member: operator"),
        live,
        environment=ENVIRONMENT,
        trusts=["shop"],
    )

    plan = applied(
        full.text, live, environment=ENVIRONMENT | {"FOREBAY_ACCOUNT_BUCKET_SECRET_KEY": "dev"}
    )

    assert changes(plan)["kept accounts.bucket"][0].startswith(f'settings.bucket: "{bucket}" ->')
    with inside(live):
        assert Account.objects.get(slug="bucket").open_secrets() == {
            "secret_key": "s3-secret-of-the-tests"
        }
        assert run_to_end(Dataflow.objects.get(slug="nightly")).ingested == 7


def test_saved_secret_never_follows_an_account_to_a_new_host(full, s3):
    moved = edited(full.text, s3.url, s3.url.replace("127.0.0.1", "127.0.0.2"))
    rotated = {"FOREBAY_ACCOUNT_BUCKET_SECRET_KEY": "new"}

    _, message = refused(moved, full.sandbox, updates=["bucket"])
    plan = applied(full.text, full.sandbox, updates=["bucket"], environment=rotated)

    assert "saved secrets are not used. Set FOREBAY_ACCOUNT_BUCKET_SECRET_KEY" in message
    assert changes(plan) == {"change accounts.bucket": ["secrets: new values"]}


def test_missing_secrets_are_named(full):
    empty = make_organisation()
    for variable in ENVIRONMENT:
        others = {name: value for name, value in ENVIRONMENT.items() if name != variable}
        assert variable in refused(full.text, empty, environment=others, trusts=["shop"])[1]


def test_file_gets_the_operators_reach_only_when_the_operator_says_so(prod, tmp_path):
    text = SMALL.replace("ROOT", str(tmp_path))
    (tmp_path / "other").mkdir()

    assert "--trust folder" in refused(text, prod)[1]
    assert (
        "Only the operator"
        in refused(edited(text, "trusted: true, ", ""), prod, trusts=["folder"])[1]
    )
    applied(text, prod, trusts=["folder"])
    moved = SMALL.replace("ROOT", str(tmp_path / "other"))
    assert "--trust folder" in refused(moved, prod, updates=["folder"])[1]


def test_short_file_detects_the_format_maps_by_name_and_tells_the_operator(prod, tmp_path):
    (tmp_path / "a.csv").write_text("ID;points\n007;5\n")
    text = SMALL.replace("ROOT", str(tmp_path))
    applied(text, prod, trusts=["folder"])

    with inside(prod):
        dataflow = Dataflow.objects.get()
        run_to_end(dataflow)
        assert stored(Dataset.objects.get()) == [{"id": "007", "points": 5}]
        assert {each.user for each in subscriptions_of(dataflow)} == {operator().user}
    assert changes(applied(text, prod)) == {}
    assert "delimiter: ;" in dumped(prod)


def test_strangers_are_skipped_and_unnamed_subscribers_and_drafts_stay(prod, tmp_path):
    (tmp_path / "a.csv").write_bytes(members_csv(1))
    member, other = make_member(prod), make_organisation()
    with inside(prod):
        dataflow = make_dataflow(prod, tmp_path, actor=member)
        draft_from_path(dataflow.selection.account, str(tmp_path), actor=member)
        text, place = dumped(prod), f"dataflows.{dataflow.slug}.alerts.subscribers"
        set_subscriptions(dataflow, ["start"], actor=operator())

    here, there = applied(text, prod), applied(text, other, trusts=["local"])

    assert changes(here) == {f"only here {place}": [str(operator().user)]}
    assert member.user.email in changes(there)[f"skipped {place}[0]"][0]
    assert dumped(other) == text.replace(member.user.email, "operator")


def test_commands_promote_an_ingest_to_another_installation(forebay, migrated, tmp_path, request):
    source, file = tmp_path / "members.csv", tmp_path / "setup.yaml"
    source.write_bytes(members_csv(3))
    assert forebay.run("ingest", source, "--dataset", "members").returncode == 0
    assert forebay.run("dump", "--output", file).returncode == 0
    second = migrated.copy(tmp_path / "second")
    request.addfinalizer(second.stop)

    untrusted = second.run("apply", file)
    slug = untrusted.stderr.partition("--trust ")[2].partition(",")[0]
    done = second.run("apply", "-", "--trust", slug, input=file.read_text())

    line = file.read_text().splitlines().index("    trusted: true") + 1
    assert untrusted.returncode == 2, untrusted.stderr
    assert f"setup.yaml:{line}: " in untrusted.stderr
    assert "create     datasets.members\n" in done.stdout
    assert second.run("dump").stdout == file.read_text()


def test_example_in_the_manual_applies(prod, s3, settings):
    settings.FOREBAY_ALLOWED_NETWORKS = [ip_network("127.0.0.0/8")]
    page = (Path(__file__).parents[3] / "docs/as-code.md").read_text()
    text, bucket = page.partition("```yaml\n")[2].partition("```")[0], s3.new_bucket()
    s3.put(bucket, "members/a.csv", b"member_id,email\n1,a@shop.example\n")
    text = edited(text, "AKIA…, bucket: shop-exports", f"A, bucket: {bucket}, endpoint: '{s3.url}'")

    applied(text, prod, environment={"FOREBAY_ACCOUNT_EXPORTS_SECRET_KEY": "secret"})

    with inside(prod):
        assert run_to_end(Dataflow.objects.get()).ingested == 1
