"""A batch's failed rows and input files."""

from collections.abc import Iterator
from itertools import islice
from typing import TypedDict
from urllib.parse import quote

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
from apps.datasets.uploads.services import failed_input, is_uploaded
from apps.orgs.permissions import Permission

EXPORT = "/data/foundation/export"
ROW_ERRORS, SAMPLES, INPUT_FILES = "row_errors", "row_error_samples.json", "input_files"
ROW_WARNINGS = "row_warnings"
_FILES = {
    ROW_ERRORS: "conversion_errors_0.json",
    ROW_WARNINGS: "warnings_0.json",
    INPUT_FILES: "input_files_0.json",
}
_PATHS = f"Use {', '.join(_FILES)}, {SAMPLES} or a listed link."

PathQuery = shape("PathQuery", {"path": Text(required=False, help_text="A listed file's name.")})
MetaQuery = shape(
    "MetaQuery",
    {
        "path": Text(default="", help_text=_PATHS),
        "reveal": BooleanField(default=False, help_text="Show masked values. This is audited."),
    },
)


class ListedFile(TypedDict):
    name: str
    length: str
    _links: Links


def meta_url(batch_id: str, path: str) -> str:
    return link(f"{EXPORT}/batches/{batch_id}/meta?path={path}")["href"]


def listed_file(endpoint: str, name: str, length: int, folder: str = "") -> ListedFile:
    own = link(f"{EXPORT}{endpoint}?path={quote(folder + name)}")
    return {"name": name, "length": str(length), "_links": {"self": own}}


class _Diagnostics(SandboxEndpoint):
    def find(self, public_id: str) -> Batch:
        batch = Batch.objects.get(public_id=public_id)
        # A dataflow's paths and source rows belong to its source.
        if not is_uploaded(batch):
            self.actor.require(Permission.VIEW_SOURCES, self.sandbox)
        return batch


class FailedInputs(_Diagnostics):
    @operation(
        "List or download a failed batch's input files",
        Permission.VIEW_DATASETS,
        query=PathQuery,
        listing=Listing(DATA),
    )
    def get(self, batch: str) -> DataPage[ListedFile] | Download:
        """An uploaded file is kept for 7 days. Nothing in it is masked, so downloading it needs
        the View Masked Values permission, and is audited.
        """
        found = self.find(batch)
        if path := self.query.get("path"):
            if not (file := failed_input(found, path, actor=self.actor)):
                why = "Only the files of a failed upload are kept, and only for 7 days."
                raise Refusal(404, f"path: There is no such file here. {why}")
            return Download.of_file(file.open, file.size, path.rpartition("/")[2])
        page = self.page(found.inputs.filter(batch__status=Batch.Status.FAILED))
        endpoint = f"/batches/{batch}/failed"
        return data_page(page, [listed_file(endpoint, each.path, each.size) for each in page.rows])


class BatchMeta(_Diagnostics):
    @operation(
        "Read a batch's failed rows, warnings or input files",
        Permission.VIEW_DATASETS,
        query=MetaQuery,
        listing=Listing(DATA),
    )
    def get(self, batch: str) -> DataPage[ListedFile] | Download:
        self.batch = self.find(batch)
        path, endpoint = self.query["path"].strip("/"), f"/batches/{batch}/meta"
        if not path or path in _FILES:
            folders = [listed_file(endpoint, name, 0) for name in _FILES]
            page = self.page(self._files(endpoint, path) if path else folders)
            return data_page(page, page.rows)
        folder, _, name = path.partition("/")
        if path != SAMPLES and _FILES.get(folder) != name:
            raise Refusal(404, f"path: {_PATHS}")
        return Download.of_lines(lambda: self._content(folder, reveal=self.query["reveal"]))

    def _files(self, endpoint: str, folder: str) -> list[ListedFile]:
        # The file is made as it is sent, so its length is found by making it.
        if not (length := sum(map(len, self._content(folder, reveal=False)))):
            return []
        return [listed_file(endpoint, _FILES[folder], length, f"{folder}/")]

    def _content(self, folder: str, *, reveal: bool) -> Iterator[bytes]:
        if folder == INPUT_FILES:
            return diagnostics.json_lines(diagnostics.manifest(self.batch))
        read = diagnostics.warned_rows if folder == ROW_WARNINGS else diagnostics.failed_rows
        rows = read(self.batch, reveal=reveal, actor=self.actor)
        limit = diagnostics.PREVIEW_ROWS if folder == SAMPLES else None
        return diagnostics.json_lines(islice(rows, limit))
