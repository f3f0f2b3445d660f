"""Amazon S3, and stores that speak its protocol. A path is /bucket/key."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

from botocore.exceptions import ClientError
from botocore.response import StreamingBody

from forebay.connectors.aws import explained, s3_client
from forebay.connectors.base import Entry, FileChanged, FileConnector, Setting, SourceError, confine
from forebay.connectors.reading import VersionReader
from forebay.connectors.wildcards import Pattern

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_KEYS, _ROLE = ("auth", "keys"), ("auth", "role")


class S3Connector(FileConnector):
    """Needs only s3:GetObject and s3:ListBucket, and only on the account's folder."""

    kind = "s3"
    label = "Amazon S3"
    description = "Load files from a bucket of Amazon S3 or a compatible store."
    settings = (
        Setting(
            "auth",
            "Sign in with",
            choices=(
                ("keys", "Access keys"),
                ("role", "An IAM role"),
                ("server", "The server's own credentials (operator only)"),
            ),
            required=True,
        ),
        Setting("access_key", "Access key ID", when=_KEYS, required=True, locates=False),
        Setting("secret_key", "Secret access key", secret=True, when=_KEYS, required=True),
        Setting("session_token", "Session token", "For temporary keys.", secret=True, when=_KEYS),
        Setting("role_arn", "Role ARN", when=_ROLE, required=True),
        Setting("bucket", "Bucket", "Leave blank to browse every bucket."),
        Setting("folder", "Folder", "Limits the account to one prefix, such as loyalty/."),
        Setting("region", "Region", "Such as eu-west-1. Usually found without it."),
        Setting("endpoint", "Endpoint URL", "Only for an S3-compatible store.", is_host=True),
    )

    @cached_property
    def client(self) -> "S3Client":
        return s3_client(self.config, self.policy)

    @property
    def root(self) -> str:
        bucket = self.config.get("bucket", "").removeprefix("s3://").strip("/")
        folder = self.config.get("folder", "").strip("/")
        if folder and not bucket:
            raise SourceError("A folder needs its bucket. Fill in the bucket.")
        return "/".join(["", *filter(None, (bucket, folder)), ""])

    def children(self, folder: str) -> Iterator[Entry]:
        if folder == self.root == "/":
            with explained("the list of buckets"):
                buckets = self.client.list_buckets()["Buckets"]
            return (Entry(f"/{bucket['Name']}/") for bucket in buckets)
        return (entry for entry in self._list(folder, Delimiter="/") if entry.path != folder)

    def walk(self, folder: str) -> Iterator[Entry]:
        return self._list(folder)

    def candidates(self, pattern: Pattern) -> Iterator[Entry]:
        options = {"Delimiter": "/"} if pattern.is_flat else {}
        return self._list(pattern.folder, pattern.prefix.removeprefix(pattern.folder), **options)

    def find(self, path: str) -> Entry:
        if path == self.root == "/":
            self.children(path)
            return Entry(path)
        bucket, key = self._split(path)
        if key and not key.endswith("/"):
            with explained(path):
                try:
                    head = self.client.head_object(Bucket=bucket, Key=key)
                    return Entry(path, head["ContentLength"], head["ETag"], head["LastModified"])
                except ClientError as error:
                    # A reply to HEAD gives no reason. The listing below does.
                    if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (400, 403, 404):
                        raise
        folder = f"{path.rstrip('/')}/"
        is_empty = next(self._list(folder, Delimiter="/", MaxKeys=1), None) is None
        if is_empty and key and path != folder:
            message = f"{path} does not exist, or this account lacks s3:GetObject on it."
            raise SourceError(message)
        return Entry(folder)

    @contextmanager
    def open(self, entry: Entry) -> Iterator[BinaryIO]:
        with (
            closing(_Download(self.client, *self._split(entry.path), entry)) as download,
            io.BufferedReader(VersionReader(entry, download.fill)) as file,
        ):
            yield file

    def _split(self, path: str, *, recursive: bool = False) -> tuple[str, str]:
        lakes = (own[4:] for own in self.policy.reserved if own.startswith("s3://"))
        confine(path, self.root, tuple(lakes), recursive=recursive)
        bucket, _, key = path[1:].partition("/")
        if not bucket:
            raise SourceError("Choose a bucket first.")
        return bucket, key

    def _list(self, folder: str, stem: str = "", **options: Any) -> Iterator[Entry]:
        folder = f"{folder.rstrip('/')}/"
        bucket, prefix = self._split(folder, recursive="Delimiter" not in options)
        with explained(folder):
            pages = self.client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=bucket, Prefix=prefix + stem, **options):
                for inner in page.get("CommonPrefixes", []):
                    yield Entry(f"/{bucket}/{inner['Prefix']}")
                for item in page.get("Contents", []):
                    path = f"/{bucket}/{item['Key']}"
                    yield Entry(path, item["Size"], item["ETag"], item["LastModified"])


class _Download:
    """One version of an object. Reading on costs no request; a seek costs one."""

    def __init__(self, client: "S3Client", bucket: str, key: str, entry: Entry) -> None:
        self.client, self.bucket, self.key, self.entry = client, bucket, key, entry
        self.position = 0
        self.body: StreamingBody | None = None

    def fill(self, position: int, view: memoryview) -> int:
        with explained(self.entry.path):
            if self.body is None or position != self.position:
                self.close()
                reply = self.client.get_object(
                    Bucket=self.bucket,
                    Key=self.key,
                    IfMatch=self.entry.version,
                    Range=f"bytes={position}-",
                )
                self.body = reply["Body"]
                # Not every compatible store obeys If-Match.
                if reply.get("ETag", self.entry.version).strip('"') != self.entry.version.strip(
                    '"'
                ):
                    raise FileChanged(self.entry.path)
            data = self.body.read(len(view))
        view[: len(data)] = data
        self.position = position + len(data)
        return len(data)

    def close(self) -> None:
        if self.body:
            self.body.close()
