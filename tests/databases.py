"""The machine's PostgreSQL and MariaDB, each with a database of the test's own."""

import os
import uuid

import psycopg
import pymysql
import pytest


class Database:
    """`values` makes an account of it, and `url` is for `forebay ingest`."""

    def __init__(self, kind):
        self.kind, self.name = kind, f"forebay_test_{uuid.uuid4().hex[:12]}"
        self.is_postgresql = kind == "postgresql"
        self.user, self.port = ("postgres", 5432) if self.is_postgresql else ("root", 3306)
        self.schema = "public" if self.is_postgresql else self.name
        self.values = {"host": "127.0.0.1", "port": str(self.port), "user": self.user}
        self.values |= {"database": self.name, "tls": "off"}
        self.url = f"{kind}://{self.user}@127.0.0.1:{self.port}/{self.name}"
        self._open = []
        try:
            self._server = self.connect("postgres" if self.is_postgresql else "mysql")
        except (psycopg.OperationalError, pymysql.OperationalError):
            if os.environ.get("CI"):
                raise
            pytest.skip(f"No {kind} server is on 127.0.0.1:{self.port}")
        self._server.cursor().execute(f"CREATE DATABASE {self.name}")
        self._own = self.connect()

    def connect(self, name=None):
        """Another session, which commits each statement unless it is sent BEGIN."""
        given = {"host": "127.0.0.1", "port": self.port, "user": self.user, "autocommit": True}
        if self.is_postgresql:
            self._open.append(psycopg.connect(dbname=name or self.name, **given))
        else:
            self._open.append(pymysql.connect(database=name or self.name, **given))
        return self._open[-1]

    def run(self, sql, *values):
        cursor = self._own.cursor()
        cursor.execute(sql, values or None)
        return list(cursor.fetchall()) if cursor.description else []

    def path(self, table):
        return f"/{self.schema}/{table}"

    def drop(self):
        for connection in self._open[1:]:
            if self.is_postgresql or connection.open:
                connection.close()
        force = " WITH (FORCE)" if self.is_postgresql else ""
        self._server.cursor().execute(f"DROP DATABASE {self.name}{force}")
        self._server.close()
