from importlib import import_module
from typing import cast

from forebay.connectors.base import Connector

# Imported on use, since a client library can take longer to load than a small file does.
_CLASSES = {
    "s3": "S3Connector",
    "postgresql": "PostgreSQLConnector",
    "mysql": "MySQLConnector",
    "sftp": "SFTPConnector",
    "http": "HttpConnector",
    "local": "LocalConnector",
    "upload": "UploadConnector",
}
DATABASES = ("postgresql", "mysql")


def connector_class(kind: str) -> type[Connector]:
    module = import_module(f"forebay.connectors.{kind}")
    return cast(type[Connector], getattr(module, _CLASSES[kind]))


def kinds() -> list[type[Connector]]:
    """Every source, in the catalog's order. It imports all their client libraries."""
    return [connector_class(kind) for kind in _CLASSES]
