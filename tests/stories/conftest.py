"""Scoped to the package: while Playwright runs, Django refuses queries from this thread."""

import itertools
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import SmtpServer
from tests.stories.person import Person, missing

PATIENCE = 60_000
_sandboxes = itertools.count(1)


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("Chromium is not on PATH.")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="package")
def site(browser, migrated, tmp_path_factory):
    """The running installation, its mail server, and where the printed link led."""
    forebay, mail = migrated.copy(tmp_path_factory.mktemp("site") / "home"), SmtpServer()
    forebay.environment["EMAIL_URL"] = mail.url
    try:
        link = forebay.up("--demo")
        with browser.new_context() as context:
            landing = context.request.get(link).url
            session = context.storage_state()
        yield SimpleNamespace(forebay=forebay, mail=mail, landing=landing, session=session)
    finally:
        forebay.stop()
        mail.stop()


@pytest.fixture
def person(browser, site):
    """The operator. No page may log an error, or ask another host for anything."""
    with browser.new_context(storage_state=site.session, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE)
        yield (person := Person(context.new_page(), site.forebay.url))
    assert person.faults == []


@pytest.fixture
def reader(person):
    """The same, for whom every page must also pass `Person.audit`."""
    person.audits = True
    yield person
    person.leave()
    assert person.visited <= person.audited


@pytest.fixture
def home(person):
    """The address of a new sandbox."""
    name, listing = f"story-{next(_sandboxes)}", f"{person.url}/o/main/prod/sandboxes/"
    token = next(c["value"] for c in person.page.context.cookies() if "csrf" in c["name"])
    form = {"name": name, "type": "development", "csrfmiddlewaretoken": token}
    assert f"The sandbox {name} is ready" in person.page.request.post(listing, form=form).text()
    return f"{person.url}/o/main/{name}/"
