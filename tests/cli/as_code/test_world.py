"""Set-ups that were made through the portal's and the API's services, and not from a file."""

import re

import pytest

from apps.orgs.actors import inside
from apps.sources.accounts import create_account
from apps.sources.models import Account
from apps.sources.selections import select
from forebay.cli.as_code.portable import secret_variable
from forebay.cli.places import account_for
from tests.api.calling import make_world
from tests.cli.as_code.using import applied, audited, changes, dumped
from tests.factories import dataflow_from, make_sandbox, members_csv, operator
from tests.sftp_server import SftpServer


def test_everything_that_the_routes_use_survives_dump_and_apply(prod, s3):
    make_world(prod, s3)
    text, before, empty = dumped(prod), audited(prod), make_sandbox(prod.organisation)
    environment = dict.fromkeys(re.findall(r"FOREBAY_\w+_URL", text), "http://127.0.0.1:9/")
    with inside(prod):
        accounts = list(Account.objects.all())
    for each in accounts:
        environment |= {secret_variable(each.slug, k): v for k, v in each.open_secrets().items()}
    trusts = [each.slug for each in accounts if each.is_trusted]

    applied(text, empty, environment=environment, trusts=trusts)

    assert dumped(empty) == text
    assert (changes(applied(text, prod)), audited(prod)) == ({}, before)


def test_ingest_finds_the_account_that_apply_made_from_its_own(prod, s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    source, empty = f"s3://{s3.new_bucket()}", make_sandbox(prod.organisation)
    with inside(prod):
        (account := account_for(source, prod).account).save()

    applied(dumped(prod), empty, trusts=[account.slug])

    with inside(empty):
        assert account_for(source, empty).account == Account.objects.get()


@pytest.fixture
def sftp():
    server = SftpServer()
    yield server
    server.stop()


def test_sftp_path_with_wildcard_characters_in_its_root_is_kept(prod, sftp, tmp_path):
    folder, empty = tmp_path / "in*box", make_sandbox(prod.organisation)
    folder.mkdir()
    (folder / "a.csv").write_bytes(members_csv(1))
    with inside(prod):
        values = sftp.account | {"folder": str(folder)}
        account = create_account(prod, "sftp", "Drop", values, actor=operator())
        dataflow_from(select(account, f"{folder}/*.csv", actor=operator()))
    text, environment = dumped(prod), {"FOREBAY_ACCOUNT_DROP_PASSWORD": values["password"]}

    applied(text, empty, environment=environment, trusts=["drop"])

    assert "path: '*.csv'" in text
    assert dumped(empty) == text
