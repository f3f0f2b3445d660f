import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from apps.sources.accounts import browse, create_account, update_account
from apps.sources.models import Account
from apps.sources.selections import preview_selection, save_format, select
from apps.sources.surveys import start_survey
from forebay.engine.formats.base import Format
from tests.factories import make_member, members_csv, operator, work


@pytest.fixture
def account(sandbox, s3):
    bucket = s3.new_bucket()
    s3.put(bucket, "loyalty/2027/Members.csv", members_csv(148, 2))
    s3.put(bucket, "loyalty/2027/_SUCCESS", b"")
    s3.put(bucket, "orders.csv", b"")
    return create_account(sandbox, "s3", "Shop", s3.account | {"bucket": bucket}, actor=operator())


def path(account, key):
    return f"/{account.settings['bucket']}/{key}"


def test_secret_is_stored_only_encrypted(account, s3):
    assert s3.account["secret_key"] not in str(list(Account.objects.values()))
    assert Account.objects.get().open_secrets() == {"secret_key": s3.account["secret_key"]}


def test_account_that_does_not_work_is_not_saved(sandbox, s3):
    with pytest.raises(ValidationError, match="does not exist"):
        create_account(sandbox, "s3", "Typo", s3.account | {"bucket": "nope"}, actor=operator())

    assert not Account.objects.exists()


def test_members_account_needs_its_network_granted(sandbox, s3):
    member = make_member(sandbox)
    with pytest.raises(ValidationError, match="not a public address"):
        create_account(sandbox, "s3", "Local", s3.account, actor=member)

    sandbox.organisation.allowed_networks = "127.0.0.1/32"

    assert not create_account(sandbox, "s3", "Local", s3.account, actor=member).is_trusted


def test_blank_secret_is_kept_unless_the_host_changes(account, s3):
    update_account(account, "Renamed", account.settings, actor=operator())
    assert account.open_secrets() == {"secret_key": s3.account["secret_key"]}

    moved = account.settings | {"endpoint": s3.url.replace("127.0.0.1", "localhost")}
    with pytest.raises(ValidationError) as caught:
        update_account(account, "Moved", moved, actor=operator())
    assert list(caught.value.message_dict) == ["secret_key"]


def test_member_may_rotate_the_operators_keys_but_not_repoint_the_account(account, sandbox):
    member, keys = make_member(sandbox), {"access_key": "AKIANEW", "secret_key": "new"}
    update_account(account, "Shop", account.settings | keys, actor=member)
    assert account.open_secrets() == {"secret_key": "new"}

    for change in ({"bucket": ""}, {"auth": "server"}, {"endpoint": "http://127.0.0.1:9"}):
        with pytest.raises(PermissionDenied, match="only they may repoint"):
            update_account(account, "Shop", account.settings | keys | change, actor=member)


def test_browse_lists_folders_first_and_search_looks_at_every_depth(account):
    def names(**options):
        return [entry.name for entry in browse(account, actor=operator(), **options).entries]

    assert names() == ["loyalty", "orders.csv"]
    assert names(search="members") == ["Members.csv"]


def test_preview_of_a_folder_shows_100_rows_of_its_first_file(account):
    selection = select(account, path(account, "loyalty"), actor=operator())

    format, preview = preview_selection(selection, actor=operator())

    assert (format.delimiter, len(preview.rows), preview.rows[0]["id"]) == (",", 100, "m1")


def test_preview_of_an_empty_file_names_the_cause(account):
    with pytest.raises(ValidationError, match=r"orders\.csv is empty"):
        preview_selection(
            select(account, path(account, "orders.csv"), actor=operator()), actor=operator()
        )


def test_survey_reads_the_whole_selection(account):
    selection = select(account, path(account, "loyalty/"), actor=operator())
    save_format(selection, Format(), actor=operator())

    survey = start_survey(selection, actor=operator())
    work()

    survey.refresh_from_db()
    assert (survey.state, survey.rows) == ("done", 150)
    assert survey.schema["properties"]["points"] == {"type": "string"}
    assert survey.near_misses == {"points": ["long", 2]}
