"""Someone at a browser, who notes all that a page does wrong."""

import json
import os
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

AXE = Path(sys.prefix) / "axe/node_modules/axe-core/axe.min.js"
NO_AXE = "axe-core is not installed, so accessibility is unchecked. `make test` gets it with npm."

_SERIOUS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
}"""
# A name or a cell that tests give as <u>…</u> must never become an element.
_FORBIDDEN = """() => [...document.querySelectorAll("*")]
  .filter((each) => each.matches("u, script:not([src], [type='application/json'])")
    || each.getAttributeNames().some((name) => /^(on|hx-on)/.test(name)))
  .map((each) => each.outerHTML.slice(0, 200))"""


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class Person:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.keys, self.label = page.keyboard, page.get_by_label
        self.faults, self.visited, self.audited = [], set(), set()
        self.audits = False
        page.on("console", lambda line: line.type == "error" and self._note(line.text))
        page.on("pageerror", self._note)
        page.on("request", self._check_host)
        page.on("domcontentloaded", lambda _: self.visited.add(self.path))

    @property
    def path(self):
        return urlsplit(self.page.url).path

    def _note(self, fault):
        self.faults.append(f"{self.path}: {fault}")

    def _check_host(self, request):
        if not request.url.startswith((f"{self.url}/", "data:")):
            self._note(f"asked for {request.url}")

    def audit(self):
        """Looks the page over as it is now."""
        self.page.wait_for_load_state()
        self.audited.add(self.path)
        faults = self.page.evaluate(_FORBIDDEN)
        if AXE.exists():
            if not self.page.evaluate("'axe' in window"):
                self.page.evaluate(AXE.read_text())
            if self.page.evaluate(_SERIOUS):
                # A part that htmx is replacing is dimmed or detached, so look again once at rest.
                expect(self.page.locator(".htmx-request")).to_have_count(0)
                faults += self.page.evaluate(_SERIOUS)
        for fault in faults:
            self._note(fault)

    def leave(self):
        """Call it before whatever leads to another page."""
        self.page.wait_for_load_state()
        if self.audits and self.path in self.visited - self.audited:
            self.audit()

    def open(self, address):
        self.leave()
        self.page.goto(address)

    def find(self, name):
        role = self.page.get_by_role
        return role("button", name=name).or_(role("link", name=name))

    def press(self, name):
        target = self.find(name).first
        expect(target).to_be_visible()
        self.leave()
        target.click()

    def tab_to(self, target):
        expect(target).to_be_visible()
        self.leave()
        element = target.element_handle()
        for _ in range(120):
            if element.evaluate("(element) => element === document.activeElement"):
                return self.keys
            self.keys.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")

    def upload(self, label, file):
        self.leave()
        self.label(label).set_input_files(file)

    def download(self, name):
        with self.page.expect_download() as started:
            self.press(name)
        return started.value.path().read_text()

    def download_rows(self, name):
        return [json.loads(line) for line in self.download(name).splitlines()]

    def add_account(self, source, **settings):
        self.press(re.compile(f"Add an account.*{source}"))
        for name, value in settings.items():
            self.page.locator(f"#account [name={name}]").fill(value)

    def expect_step(self, name):
        expect(self.page.locator("[aria-current=step]")).to_have_text(name)

    def go_on(self, step):
        self.expect_step(step)
        self.press("Next")

    def expect_run(self, status, received, ingested, failed):
        for name, count in {"received": received, "ingested": ingested, "failed": failed}.items():
            expect(self.page.locator(f"#{name} .h1")).to_have_text(f"{count:,}")
        expect(self.page.locator("#status")).to_have_text(status)
