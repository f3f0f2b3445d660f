import pytest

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
