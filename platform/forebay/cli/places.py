"""Finds or makes the account and the selection that `forebay ingest`'s source stands for."""

import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from django.core.exceptions import ValidationError

from apps.dataflows.models import Dataflow
from apps.datasets.models import Dataset
from apps.orgs.models import Sandbox
from apps.sources.accounts import configure, connect
from apps.sources.listing import resolve
from apps.sources.models import Account, Selection
from forebay.cli.database_url import account_values, database_kind, default_tls
from forebay.connectors.tables import split_path, table_path
from forebay.connectors.wildcards import escape, fixed_folder, is_pattern
from forebay.engine.formats.base import Format

_SERVER = ("host", "port", "database")
_LISTED = 50


@dataclass(frozen=True)
class Place:
    account: Account
    path: str
    is_changed: bool  # Whether the account differs from what is saved.

    @property
    def name(self) -> str:
        return split_path(self.path)[1] if self.account.is_database else Path(self.path).name

    def selection(self) -> Selection:
        selection = Selection(sandbox=self.account.sandbox, account=self.account, path=self.path)
        if self.account.is_database:
            selection.format_settings = asdict(Format("table"))
        else:
            selection.path = resolve(connect(self.account), self.path)
        return selection

    def dataflow_into(self, dataset: Dataset | None) -> Dataflow | None:
        """The one that an earlier call made. A table is the same whichever user reads it."""
        account = self.account
        if not dataset:
            return None
        if account.is_database:
            accounts, paths = [each.pk for each in _on_same_server(account)], [self.path]
        else:
            stem = escape(self.path).rstrip("/")
            accounts, paths = [account.pk or 0], [self.path, stem, f"{stem}/"]
        flows = Dataflow.objects.filter(
            selection__account__in=accounts, selection__path__in=paths, target__dataset=dataset
        )
        related = ("mapping__mapping", "target__dataset__schema", "selection__account__sandbox")
        return flows.select_related(*related).order_by("pk").first()


def account_for(source: str, sandbox: Sandbox) -> Place:
    """An account that reaches this source and little else. A database's path is its root."""
    if kind := database_kind(source):
        return _database(source, kind, sandbox)
    if source.startswith("s3://"):
        bucket = source.removeprefix("s3://").partition("/")[0]
        if not bucket or is_pattern(bucket):
            raise ValidationError("Name a bucket, as in s3://bucket/prefix.")
        kind, path = "s3", f"/{bucket}/{source.removeprefix(f's3://{bucket}')[1:]}"
        root = fixed_folder(path) if is_pattern(path) else path
        folder = root.removeprefix(f"/{bucket}").strip("/")
        # A blank is left out, as `configure` does, or an applied account would not be found again.
        settings = {"auth": "server", "bucket": bucket} | ({"folder": folder} if folder else {})
        name = f"s3:/{root}"
    elif scheme := re.match(r"[\w+:]+://", source):
        raise ValidationError(
            f"{scheme[0]} is not a kind of source. Give a path, s3://, postgresql:// or mysql://."
        )
    else:
        name, path = _local(source)
        kind, settings = "local", {"root": name}
    wanted = {"sandbox": sandbox, "kind": kind, "settings": settings, "is_trusted": True}
    account = Account.objects.filter(**wanted).first() or Account(name=name[-200:], **wanted)
    return Place(account, path, account.pk is None)


def find_table(database: Place, table: str | None, dataset: Dataset | None) -> Place:
    """A dataflow that goes on as it was needs no answer from the database until it runs."""
    account = database.account
    usual = "public" if account.kind == "postgresql" else account.settings.get("database", "")
    if table and not database.is_changed:
        for names in ((usual, table), table.partition(".")[::2]):
            place = Place(account, table_path(*names), False)
            if place.dataflow_into(dataset):
                return place
    tables = [split_path(entry.path) for entry in connect(account).walk("/")]
    # Another of a MySQL server's databases must be named.
    near = [each for each in tables if account.kind == "postgresql" or usual in ("", each[0])]
    for spell in (str, str.casefold):
        named = [each for each in near if spell(each[1]) == spell(table or "")]
        qualified = [each for each in tables if spell(".".join(each)) == spell(table or "")]
        found = [each for each in named if each[0] == usual] or qualified or named
        if len(found) == 1:
            return Place(account, table_path(*found[0]), database.is_changed)
        if found:
            raise ValidationError(f"--table {table} could be any of {_listed(found)}.")
    cause = f"There is no table {table}." if table else "Name a table with --table."
    raise ValidationError(f"{cause} This user can read {_listed(near) or 'none'}.")


def _listed(tables: list[tuple[str, str]]) -> str:
    rest = f" and {len(tables) - _LISTED:,} more" if len(tables) > _LISTED else ""
    return ", ".join(map(".".join, tables[:_LISTED])) + rest


def _local(source: str) -> tuple[str, str]:
    """The account's root, and the path."""
    path = os.path.abspath(source)  # noqa: PTH100 (a link keeps its own name)
    if Path(path).exists():
        return path, path
    if not is_pattern(source):
        raise ValidationError(f"There is no file or folder {source}.")
    pattern = os.path.normpath(Path(escape(str(Path.cwd())), source)) + "/" * source.endswith("/")
    root = Path(fixed_folder(pattern))
    if not root.is_dir():
        raise ValidationError(f"There is no folder {root}.")
    return str(root), pattern


def _database(source: str, kind: str, sandbox: Sandbox) -> Place:
    given = account_values(source, kind)
    user, host, port, database = (given[name] for name in ("user", *_SERVER))
    if kind == "postgresql" and not database:
        raise ValidationError("Name the database, as in postgresql://user@host/database.")
    name = f"{kind}://{user}@{f'[{host}]' if ':' in host else host}:{port}/{database}"
    new = Account(sandbox=sandbox, kind=kind, name=name[-200:], is_trusted=True, settings=given)
    same = (each for each in _on_same_server(new) if each.settings.get("user") == user)
    account = next(same, new)
    saved = account.settings | account.open_secrets() if account.pk else {"tls": default_tls(host)}
    configure(account, saved | given)
    return Place(account, "/", account.settings | account.open_secrets() != saved)


def _on_same_server(account: Account) -> list[Account]:
    def server(of: Account) -> list[str]:
        return [of.settings.get(name, "") for name in _SERVER]

    accounts = Account.objects.filter(kind=account.kind, is_trusted=True).order_by("pk")
    return [each for each in accounts if server(each) == server(account)]
