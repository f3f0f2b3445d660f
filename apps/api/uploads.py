"""Batch Ingestion: a batch's files, whole or in parts."""

import re
from typing import TypedDict

from apps.api.bodies import body_chunks, body_length
from apps.api.errors import Refusal
from apps.api.fields import Choice, shape
from apps.api.ingestion import batch_in
from apps.api.operations import Body, operation
from apps.api.views import SandboxEndpoint
from apps.datasets.models import UploadedFile
from apps.datasets.uploads import files
from apps.orgs.permissions import Permission

MOST_BODY = 256 * 2**20
_RANGE = re.compile(r"(?:bytes[ =])?([0-9]{1,18})-([0-9]{1,18})(?:/(?:([1-9][0-9]{0,17})|\*))?")

FileAction = shape("FileAction", {"action": Choice(["INITIALIZE", "COMPLETE"])})


class SentFile(TypedDict):
    name: str
    # What has arrived, with each byte counted once.
    sizeInBytes: int


def _shown(file: UploadedFile) -> SentFile:
    return {"name": file.path, "sizeInBytes": files.received_bytes(file)}


class BatchUploads(SandboxEndpoint):
    wire_names = {"range": "Content-Range"}

    @operation("Upload a file of up to 256 MB", Permission.MANAGE_DATASETS, Body.BYTES)
    def put(self, batch: str, dataset: str, path: str) -> None:
        found, size = batch_in(batch, dataset), body_length(self.request, MOST_BODY)
        files.put_file(found, path, size, body_chunks(self.request, MOST_BODY), actor=self.actor)

    @operation(
        "Start or finish a file in parts",
        Permission.MANAGE_DATASETS,
        query=FileAction,
        atomic=False,
    )
    def post(self, batch: str, dataset: str, path: str) -> SentFile:
        act = files.start_file if self.query["action"] == "INITIALIZE" else files.finish_file
        return _shown(act(batch_in(batch, dataset), path, actor=self.actor))

    @operation(
        "Upload a part of up to 256 MB",
        Permission.MANAGE_DATASETS,
        Body.BYTES,
        headers=("Content-Range",),
    )
    def patch(self, batch: str, dataset: str, path: str) -> SentFile:
        """Parts may come in any order. Where two overlap, the later one counts."""
        found, size = batch_in(batch, dataset), body_length(self.request, MOST_BODY)
        if not (stated := _RANGE.fullmatch(self.request.headers.get("Content-Range", ""))):
            raise Refusal(400, "Content-Range: Give the part's place, as in bytes 0-1023/4096.")
        span, total = range(int(stated[1]), int(stated[2]) + 1), int(stated[3] or 0) or None
        if not size or len(span) != size:
            raise Refusal(400, f"Content-Range: It names {len(span)} bytes, and {size} were sent.")
        chunks = body_chunks(self.request, MOST_BODY)
        return _shown(files.put_part(found, path, span, total, chunks, actor=self.actor))
