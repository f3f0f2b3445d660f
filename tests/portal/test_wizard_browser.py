"""The wizard and its script, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.factories import members_csv
from tests.sftp_server import SftpServer
from tests.test_story import page  # noqa: F401 (a fixture)

COUNTS_CLICKS = "addEventListener('click', (event) => event.detail && clicked(), true)"


@pytest.fixture
def sftp():
    yield (server := SftpServer())
    server.stop()


def tab_to(target):
    expect(target).to_be_visible()
    target.page.wait_for_load_state()
    for _ in range(120):
        if target.evaluate("(element) => element === document.activeElement"):
            return target.page.keyboard
        target.page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def expect_step(tab, name):
    expect(tab.locator("[aria-current=step]")).to_have_text(name)


def test_a_csv_takes_six_clicks_and_an_sftp_feed_none(forebay, page, sftp, tmp_path):  # noqa: F811
    (folder := tmp_path / "in").mkdir()
    for day in (8, 9):
        (folder / f"members_2031-04-0{day}.csv").write_bytes(members_csv(20))
    clicks, complaints = [], []
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.expose_function("clicked", lambda: clicks.append("page"))
    page.add_init_script(COUNTS_CLICKS)
    page.goto(forebay.up())
    home = page.url

    with page.expect_file_chooser() as chooser:
        page.get_by_label("Upload a file").click()
    chooser.value.set_files(folder / "members_2031-04-08.csv")
    clicks.append("the system's file dialog")
    for step in ("Data", "Details", "Mapping"):
        expect_step(page, step)
        page.get_by_role("button", name="Next").click()
    page.get_by_role("button", name="Finish and run").click()
    expect(page.locator("#ingested .h1")).to_have_text("20")
    assert len(clicks) == 6

    page.goto(f"{home}dataflows/new/")
    tab_to(page.get_by_role("link", name=re.compile("Add an account.*SFTP"))).press("Enter")
    given = sftp.account | {"name": "Partner", "folder": str(folder)}
    for name in ("name", "host", "port", "user", "password", "folder"):
        tab_to(page.locator(f"#account [name={name}]")).type(given[name])
    page.keyboard.press("Enter")
    expect(page.get_by_text(given["host_key"])).to_be_visible()
    assert sftp.sign_ins == []
    tab_to(page.get_by_role("button", name="Trust this key")).press("Enter")
    tab_to(page.get_by_role("button", name="members_2031-04-09.csv")).press("Enter")
    expect(page.locator(".data-grid tbody tr")).to_have_count(20)
    for step in ("Data", "Details", "Mapping"):
        expect_step(page, step)
        tab_to(page.get_by_role("button", name="Next")).press("Enter")
    tab_to(page.get_by_role("radio", name="Once")).press("ArrowRight")
    expect(page.locator("#outlook")).to_contain_text("Every 15 minutes")
    expect(page.get_by_text("2 files match now")).to_be_visible()
    tab_to(page.get_by_role("button", name="Next")).press("Enter")
    tab_to(page.get_by_role("button", name="Finish and run")).press("Enter")

    expect(page.locator("#ingested .h1")).to_have_text("40")
    assert (len(clicks), complaints) == (6, [])
