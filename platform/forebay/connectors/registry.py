from importlib import import_module
from typing import cast

from forebay.connectors.base import FileConnector

# Imported on use, since a client library can take longer to load than a small file does.
_CLASSES = {
    "s3": "S3Connector",
    "local": "LocalConnector",
    "upload": "UploadConnector",
}


def connector_class(kind: str) -> type[FileConnector]:
    module = import_module(f"forebay.connectors.{kind}")
    return cast(type[FileConnector], getattr(module, _CLASSES[kind]))
