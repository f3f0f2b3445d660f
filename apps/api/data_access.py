"""A batch's failed rows and input files."""

from collections.abc import Iterator
from itertools import islice
from typing import TypedDict

from rest_framework.fields import BooleanField

from apps.api.downloads import Download
from apps.api.envelopes import DataPage, Links, data_page
from apps.api.errors import Refusal
from apps.api.fields import Text, shape
from apps.api.operations import operation
from apps.api.paging import DATA, Listing
from apps.api.views import SandboxEndpoint
from apps.api.wire import link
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
_PATHS = f"Use {', '.join(_FILES)}, {SAMPLES} or a listed link."

MetaQuery = shape(
    "MetaQuery",
    {
        "path": Text(help_text=_PATHS),
        "reveal": BooleanField(default=False, help_text="Show masked values. This is audited."),
    },
)


class ListedFile(TypedDict):
    name: str
    length: str
    _links: Links


def meta_url(batch_id: str, path: str) -> str:
    return link(f"/data/foundation/export/batches/{batch_id}/meta?path={path}")["href"]


class BatchMeta(SandboxEndpoint):
    @operation(
        "Read a batch's failed rows, warnings or input files",
        Permission.VIEW_DATASETS,
        query=MetaQuery,
        listing=Listing(DATA),
    )
    def get(self, batch: str) -> DataPage[ListedFile] | Download:
        self.batch = Batch.objects.get(public_id=batch)
        path = self.query["path"].strip("/")
        if path in _FILES:
            page = self.page(self._files(path))
            return data_page(page, page.rows)
        folder, _, name = path.partition("/")
        if path != SAMPLES and _FILES.get(folder) != name:
            raise Refusal(404, f"path: {_PATHS}")
        return Download.of_lines(lambda: self._content(folder, reveal=self.query["reveal"]))

    def _files(self, folder: str) -> list[ListedFile]:
        # The file is made as it is sent, so its length is found by making it.
        if not (length := sum(map(len, self._content(folder, reveal=False)))):
            return []
        name = _FILES[folder]
        href = meta_url(self.batch.public_id, f"{folder}/{name}")
        return [{"name": name, "length": str(length), "_links": {"self": {"href": href}}}]

    def _content(self, folder: str, *, reveal: bool) -> Iterator[bytes]:
        if folder == INPUT_FILES:
            return diagnostics.json_lines(diagnostics.manifest(self.batch))
        read = diagnostics.warned_rows if folder == ROW_WARNINGS else diagnostics.failed_rows
        rows = read(self.batch, reveal=reveal, actor=self.actor)
        limit = diagnostics.PREVIEW_ROWS if folder == SAMPLES else None
        return diagnostics.json_lines(islice(rows, limit))
