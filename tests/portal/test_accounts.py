import re
from copy import copy

import pytest

from apps.dataflows.models import Dataflow
from apps.sources.models import Account


@pytest.fixture
def account(operator, s3):
    operator.open("new-account").submit(name="Shop", bucket=s3.new_bucket(), **s3.account)
    return Account.objects.get()


def test_a_missing_bucket_is_a_form_error_that_echoes_no_secret(operator, s3):
    operator.open("new-account").submit(name="Shop", bucket="no-such-bucket", **s3.account)

    assert "does not exist" in operator.text
    assert s3.account["secret_key"] not in operator.markup
    assert not Account.objects.exists()


def test_editing_keeps_a_secret_without_showing_it(operator, account, s3):
    assert s3.account["secret_key"] not in operator.open("account", account).markup

    operator.submit(name="Renamed")

    assert "Renamed works." in operator.press("account-test", account).text
    assert Account.objects.get().open_secrets() == {"secret_key": s3.account["secret_key"]}


def test_a_test_names_what_has_broken(operator, account, s3):
    s3.client.delete_bucket(Bucket=account.settings["bucket"])

    assert "does not exist" in operator.press("account-test", account).text
    assert "does not exist" in operator.open("browse", account).text


def test_only_the_operator_may_repoint_their_account(admin, account):
    assert "only they may repoint it" in admin.open("account", account).submit(bucket="other").text


def test_only_the_operator_is_offered_the_servers_credentials(admin, operator, sandbox, s3):
    assert "server's own credentials" in operator.open("new-account").text
    assert "server's own credentials" not in admin.open("new-account").text
    assert sandbox.organisation.external_id in admin.text
    assert "not one of the available" in admin.submit(name="S", auth="server", endpoint=s3.url).text


def test_the_catalog_lists_what_works_for_each_person(admin, operator, viewer):
    def listed(visitor, **query):
        return re.findall(r'card-title m-0">(.*?)<', visitor.open("sources", **query).markup)

    assert len(listed(operator)) == len(listed(admin)) + 1 == len(listed(viewer)) + 2
    assert "File upload" not in listed(viewer)
    assert listed(admin, search="POSTGRES") == ["PostgreSQL"]
    assert len(listed(admin, category="Databases")) == 2
    assert "Nothing matches" in admin.open("sources", search="s3", category="Databases").text
    for kind in ("local", "upload", "nonsense"):
        assert admin.open("new-account", source=kind).response.status_code == 404


def test_accounts_are_filtered_by_source_and_creator(operator, admin, account, tmp_path):
    operator.open("new-account", source="local").submit(name="Drop box", root=str(tmp_path))

    assert "Shop Amazon S3 0" in operator.open("accounts", creator=operator.actor.user.pk).text
    assert "Drop box" in operator.text
    assert "Drop box" not in operator.open("accounts", source="s3").text
    assert "Drop box" not in operator.open("accounts", creator=admin.actor.user.pk).text


def test_a_stale_form_keeps_a_newer_change(operator, account):
    other_tab = copy(operator.open("account", account))
    operator.submit(name="Renamed")

    assert "was changed while this page was open" in other_tab.submit().text
    assert Account.objects.get().name == "Renamed"


def test_only_an_unused_account_is_deleted(operator, account, s3):
    s3.put(bucket := account.settings["bucket"], "sales.csv", b"n\n1\n")
    operator.press("browse", account, path=f"/{bucket}/sales.csv")
    assert "sales Draft" in operator.open("account", account).text
    assert "Delete them first" in operator.press("account-delete", account).text

    operator.press("draft-discard", Dataflow.objects.get())

    assert "No accounts yet" in operator.press("account-delete", account).text


def test_a_database_account_shows_the_right_that_it_lacks(operator, postgresql):
    role = f"{postgresql.name}_reader"
    postgresql.run(f"CREATE ROLE {role} LOGIN")
    try:
        operator.open("new-account", source="postgresql")
        assert operator.value("port") == ["5432"]
        operator.submit(name="Shop", **postgresql.values | {"user": role})
        assert "GRANT pg_read_all_stats" in operator.text
        assert "GRANT pg_read" in operator.press("account-test", Account.objects.get()).text
    finally:
        postgresql.run(f"DROP ROLE {role}")


def test_a_key_of_several_lines_is_never_sent_back(operator):
    operator.open("new-account", source="sftp").submit(auth="key", private_key="very\nsecret")

    assert "is required" in operator.text
    assert "very" not in operator.value("private_key")[0]
