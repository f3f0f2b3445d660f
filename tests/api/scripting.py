"""Calls the API in this process, as a sandbox's admin."""

import json

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.api.calling import headers_of


class Script:
    def __init__(self, sandbox, base):
        self.headers, self.base = headers_of(sandbox, "admin"), base

    def send(self, method, path, body=None, headers=None, **query):
        return Client().generic(
            method,
            self.base + path,
            "" if body is None else json.dumps(body),
            "application/json",
            query_params=query,
            headers=self.headers | (headers or {}),
        )

    def __call__(self, *request, **options):
        """The reply's JSON."""
        return self.send(*request, **options).json()

    def queries(self, path, **options):
        with CaptureQueriesContext(connection) as made:
            assert self.send("GET", path, **options).status_code == 200
        return len(made)
