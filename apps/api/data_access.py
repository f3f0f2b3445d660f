"""A batch's failed rows and input files."""

from collections.abc import Iterator
from itertools import islice

from django.conf import settings
from django.http import HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views import SandboxEndpoint
from apps.datasets import diagnostics
from apps.datasets.models import Batch
from apps.orgs.permissions import Permission

ROW_ERRORS, SAMPLES, INPUT_FILES = "row_errors", "row_error_samples.json", "input_files"
ROW_WARNINGS = "row_warnings"
_FILES = {
    ROW_ERRORS: "conversion_errors_0.json",
    ROW_WARNINGS: "warnings_0.json",
    INPUT_FILES: "input_files_0.json",
}


def meta_url(batch_id: str, path: str) -> str:
    return f"{settings.FOREBAY_URL}/data/foundation/export/batches/{batch_id}/meta?path={path}"


class BatchMeta(SandboxEndpoint):
    needs = {"GET": Permission.VIEW_DATASETS}

    def get(self, request: Request, batch: str) -> HttpResponseBase:
        self.batch = get_object_or_404(Batch.objects.all(), public_id=batch)
        path = request.query_params.get("path", "").strip("/")
        reveal = request.query_params.get("reveal", "").lower() == "true"
        if path in _FILES:
            return self._listing(path)
        folder, _, name = path.partition("/")
        if path != SAMPLES and _FILES.get(folder) != name:
            raise NotFound(f"path: use {', '.join(_FILES)}, {SAMPLES} or a listed link.")
        content = self._content(folder, reveal=reveal)
        return StreamingHttpResponse(content, content_type="application/x-ndjson")

    def _listing(self, folder: str) -> Response:
        files = []
        # The file is made as it is sent, so its length is found by making it.
        if length := sum(map(len, self._content(folder, reveal=False))):
            name = _FILES[folder]
            link = {"href": meta_url(self.batch.public_id, f"{folder}/{name}")}
            files.append({"name": name, "length": str(length), "_links": {"self": link}})
        return Response({"data": files, "_page": {"limit": 100, "count": len(files)}})

    def _content(self, folder: str, *, reveal: bool) -> Iterator[bytes]:
        if folder == INPUT_FILES:
            return diagnostics.json_lines(diagnostics.manifest(self.batch))
        read = diagnostics.warned_rows if folder == ROW_WARNINGS else diagnostics.failed_rows
        rows = read(self.batch, reveal=reveal, actor=self.actor)
        limit = diagnostics.PREVIEW_ROWS if folder == SAMPLES else None
        return diagnostics.json_lines(islice(rows, limit))
