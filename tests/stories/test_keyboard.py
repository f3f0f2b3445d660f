"""The wizard with no mouse."""

import re

import pytest
from playwright.sync_api import expect

from tests.factories import members_csv
from tests.sftp_server import SftpServer


@pytest.fixture
def sftp():
    yield (server := SftpServer())
    server.stop()


def test_an_sftp_feed_is_set_up_by_keyboard(person, home, sftp, tmp_path):
    page, tab_to, find = person.page, person.tab_to, person.find
    for day in (8, 9):
        (tmp_path / f"members_2031-04-0{day}.csv").write_bytes(members_csv(20))
    person.open(home)

    tab_to(find(re.compile("Add an account.*SFTP"))).press("Enter")
    given = sftp.account | {"name": "Partner", "folder": str(tmp_path)}
    for name in ("name", "host", "port", "user", "password", "folder"):
        tab_to(page.locator(f"#account [name={name}]")).type(given[name])
    person.keys.press("Enter")
    expect(page.get_by_text(given["host_key"])).to_be_visible()
    assert sftp.sign_ins == []
    tab_to(find("Trust this key")).press("Enter")
    tab_to(find("members_2031-04-09.csv")).press("Enter")
    expect(page.locator(".data-grid tbody tr")).to_have_count(20)
    for step in ("Data", "Details", "Mapping"):
        person.expect_step(step)
        tab_to(find("Next")).press("Enter")
    tab_to(page.get_by_role("radio", name="Once")).press("ArrowRight")
    expect(page.locator("#outlook")).to_contain_text("Every 15 minutes")
    expect(page.get_by_text("2 files match now")).to_be_visible()
    tab_to(find("Next")).press("Enter")
    tab_to(find("Finish and run")).press("Enter")

    person.expect_run("Success", 40, 40, 0)
