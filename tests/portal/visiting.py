"""Reads pages and fills in their forms, as a browser would."""

import html
import re
from html.parser import HTMLParser

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from apps.dataflows.models import Run
from apps.portal.base import path_to
from tests import factories
from tests.factories import work


class Controls(HTMLParser):
    """What a page's inputs would send, and the name behind each `aria-label`."""

    def __init__(self, markup):
        super().__init__()
        self.values, self.labelled, self.open = {}, {}, None
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        if tag in ("input", "select", "textarea") and name:
            self.labelled[given.get("aria-label")] = name
            if tag != "input":
                self.open = (tag, self.values.setdefault(name, []))
                self.open[1].append(None)
            elif given.get("type") in ("checkbox", "radio"):
                if "checked" in given:
                    self.values.setdefault(name, []).append(given.get("value", "on"))
            elif given.get("type") != "file":
                # A one-line input cannot hold a line break.
                value = re.sub(r"[\r\n]", "", given.get("value") or "")
                self.values.setdefault(name, []).append(value)
        elif tag == "option" and self.open and (self.open[1][-1] is None or "selected" in given):
            self.open[1][-1] = given["value"]

    def handle_data(self, data):
        if self.open and self.open[0] == "textarea":
            self.open[1][-1] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        if self.open and tag == self.open[0]:
            self.open[1][-1] = self.open[1][-1] or ""
            self.open = None


class Visitor:
    """`response`, `text` and `path` are those of the page that they are on."""

    def __init__(self, actor, sandbox):
        self.actor, self.sandbox, self.client = actor, sandbox, Client()
        self.client.force_login(actor.user)

    def open(self, name, /, *resources, **query):
        return self.get(path_to(self.sandbox, name, *resources), query)

    def get(self, path, query=None):
        return self._land(self.client.get(path, query, follow=True))

    def reload(self):
        return self.get(self.path)

    def press(self, name, /, *resources, **values):
        return self._land(
            self.client.post(path_to(self.sandbox, name, *resources), values, follow=True)
        )

    def upload(self, name, *resources, filename, content):
        return self.press(name, *resources, file=SimpleUploadedFile(filename, content))

    def submit(self, labelled=None, **changes):
        """Sends the page's inputs with some changed. None clears a checkbox."""
        controls = Controls(self.markup)
        changes |= {controls.labelled[label]: value for label, value in (labelled or {}).items()}
        values = {k: v for k, v in (controls.values | changes).items() if v is not None}
        return self._land(self.client.post(self.path, values, follow=True))

    def value(self, name):
        controls = Controls(self.markup)
        return controls.values.get(controls.labelled.get(name, name))

    def _land(self, response):
        self.response, self.path = response, response.request["PATH_INFO"]
        self.content = response.getvalue()
        self.markup = self.content.decode(errors="replace")
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.markup)).split())
        return self


def to_details(visitor, content, filename="members.csv"):
    return visitor.upload("new-dataflow", filename=filename, content=content).submit()


def to_mapping(visitor, content, filename="members.csv", **details):
    to_details(visitor, content, filename).submit(**details)
    work()
    return visitor.reload()


def finish(visitor):
    assert visitor.path.endswith("/review/"), visitor.text
    work()
    visitor.reload().submit()
    run = factories.finished(Run.objects.latest("pk"))
    assert visitor.path == run.portal_path
    return run


def extras(*lines):
    names = ("extra-destination", "extra-sourceType", "extra-source", "extra-type")
    return dict(zip(names, zip(*lines, strict=True), strict=True))
