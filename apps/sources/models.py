import json

from django.db import models

from apps.orgs.keys import credentials_cipher
from apps.orgs.models import NamedResource, Resource, Scoped
from apps.orgs.models.fields import OrderedJSONField
from forebay.connectors.base import Entry
from forebay.connectors.registry import DATABASES, connector_class
from forebay.connectors.wildcards import fixed_folder, is_pattern
from forebay.engine.formats.base import Format
from forebay.engine.formats.propose import parse_format


class Account(NamedResource):
    """A source with its credentials."""

    UPLOAD = "upload"
    HTTP = "http"

    kind = models.CharField(max_length=30)
    settings = models.JSONField(default=dict, blank=True)
    sealed_secrets = models.TextField(blank=True, editable=False)
    # Made by the operator: it may use private hosts and the server's own credentials.
    is_trusted = models.BooleanField(default=False)

    @property
    def source_label(self) -> str:
        return connector_class(self.kind).label

    @property
    def is_database(self) -> bool:
        return self.kind in DATABASES

    def open_secrets(self) -> dict[str, str]:
        if not self.sealed_secrets:
            return {}
        return dict(json.loads(credentials_cipher().decrypt(self.sealed_secrets)))

    def seal_secrets(self, secrets: dict[str, str]) -> None:
        self.sealed_secrets = credentials_cipher().encrypt(json.dumps(secrets).encode()).decode()


class Selection(Resource):
    """A file, folder, pattern or table, and how to read it. A folder ends in a slash."""

    account = models.ForeignKey(Account, models.PROTECT, related_name="selections")
    path = models.TextField()
    format_settings = models.JSONField(default=dict, blank=True)
    # Of a table: the columns to read (none means all), and a filter that the database evaluates.
    columns = models.JSONField(default=list, blank=True)
    condition = models.TextField(blank=True)

    # Of one that dataflows are made from. They start with its row filter.
    name = models.CharField(max_length=200, blank=True)
    description = models.TextField(blank=True)
    row_filter = models.TextField(blank=True)
    # What its maker said of it, which is only shown back.
    remarks = models.JSONField(default=dict, blank=True)

    sample_path = ""  # Not stored: the file that previews show, if it is there, not the first.

    def __str__(self) -> str:
        if self.is_stream:
            return "Streamed messages"
        return "Uploaded files" if self.is_upload else self.path

    @property
    def is_folder(self) -> bool:
        """Whether it stands for any number of files."""
        return self.path.endswith("/") or self.is_pattern

    @property
    def is_pattern(self) -> bool:
        return is_pattern(self.path) and not self.is_table

    @property
    def is_upload(self) -> bool:
        return self.account.kind == Account.UPLOAD

    @property
    def is_stream(self) -> bool:
        """Its only upload is a sample of its messages."""
        return self.account.kind == Account.HTTP

    @property
    def is_table(self) -> bool:
        return self.account.is_database

    @property
    def format(self) -> Format:
        return parse_format(self.format_settings)

    def takes(self, entry: Entry) -> bool:
        """A folder's markers and empty objects are skipped. A file chosen by name never is."""
        return entry.is_data_of(fixed_folder(self.path)) or not self.is_folder or self.is_upload


class Survey(Scoped):
    """What reading a whole selection showed of its columns. It holds no row values."""

    SETTINGS = ("date_order", "decimal_mark")

    class State(models.TextChoices):
        READING = "reading"
        DONE = "done"
        FAILED = "failed"

    selection = models.ForeignKey(Selection, models.CASCADE, related_name="surveys")
    # The schema, mapping and format whose open settings it settles. Null: it infers a schema.
    plan = models.JSONField(null=True, blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.READING)
    percent = models.PositiveSmallIntegerField(default=0)
    error = models.TextField(blank=True)
    rows = models.BigIntegerField(default=0)
    schema = OrderedJSONField(default=dict, blank=True)
    # By the name of a format's setting: the value that the data proves, or why it proves none.
    proven = models.JSONField(default=dict, blank=True)
    questions = models.JSONField(default=dict, blank=True)
    # Text columns that nearly fit a type: {column: [type, values that do not fit]}.
    near_misses = models.JSONField(default=dict, blank=True)
    notes = models.JSONField(default=dict, blank=True)  # What inference says of a column.

    def __str__(self) -> str:
        return f"Survey of {self.selection}"


class Upload(Scoped):
    """A file that waits in the lake for a run."""

    selection = models.ForeignKey(Selection, models.SET_NULL, "uploads", null=True, blank=True)
    name = models.CharField(max_length=255)
    key = models.CharField(max_length=300, unique=True)
    size = models.BigIntegerField(default=0)
    digest = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @property
    def entry(self) -> Entry:
        return Entry(self.name, self.size, self.digest, self.created_at)
