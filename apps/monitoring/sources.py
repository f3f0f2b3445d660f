"""How monitoring names and groups the kinds of source."""

from django.db import models

from apps.sources.models import Account
from forebay.connectors.registry import DATABASES, connector_class

NO_DATAFLOW = ""


class Category(models.TextChoices):
    STORAGE = "storage", "Cloud storage and servers"
    DATABASE = "database", "Databases"
    LOCAL = "local", "Uploads and local files"
    STREAM = "stream", "Streaming"
    DIRECT = "direct", "Sent directly"


def category(kind: str) -> Category:
    if kind == NO_DATAFLOW:
        return Category.DIRECT
    if kind == Account.HTTP:
        return Category.STREAM
    if kind in DATABASES:
        return Category.DATABASE
    return Category.LOCAL if kind in ("upload", "local") else Category.STORAGE


def label(kind: str) -> str:
    return "No dataflow" if kind == NO_DATAFLOW else connector_class(kind).label
