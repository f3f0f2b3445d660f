"""Batch Ingestion: creating a batch, acting on it, and previewing it."""

from dataclasses import replace
from typing import Any, TypedDict

from rest_framework.fields import BooleanField, DecimalField, DictField, ListField

from apps.api.batches import WireBatch, batch_rows, show_batch
from apps.api.errors import Refusal
from apps.api.fields import Choice, Integer, Reference, Text, shape
from apps.api.operations import operation
from apps.api.views import SandboxEndpoint
from apps.api.wire import Json
from apps.dataflows.mapper_tags import TAG, replay_upload, tagged_rules
from apps.datasets.models import Batch, Dataset
from apps.datasets.revert import revert_batch
from apps.datasets.tags import MOST_VALUES
from apps.datasets.uploads import services
from apps.orgs.permissions import Permission
from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format, FormatKind
from forebay.engine.formats.propose import parse_format

_KINDS: dict[str, FormatKind] = {"json": "json", "csv": "delimited", "parquet": "parquet"}
_SETTINGS = {
    "delimiter": "delimiter",
    "charset": "encoding",
    "header": "header_line",
    "dateOrder": "date_order",
    "decimalMark": "decimal_mark",
    "timeZone": "time_zone",
}


def _text_fields() -> Json:
    return {
        "delimiter": Text(10, required=False),
        "charset": Text(100, required=False),
        "header": BooleanField(required=False),
        "quote": Choice(['"'], required=False),
    }


def _percent(**options: Any) -> DecimalField:
    return DecimalField(5, 2, min_value=0, max_value=100, required=False, **options)


InputFormat = shape(
    "InputFormat",
    {
        "format": Choice(_KINDS),
        **_text_fields(),
        "dateOrder": Choice(["dmy", "mdy"], required=False),
        "decimalMark": Choice([".", ","], required=False),
        "timeZone": Text(100, required=False, help_text="Of times that name none."),
    },
)
Replacement = shape(
    "Replacement",
    {
        "predecessors": ListField(
            child=Reference(lambda _: Batch.objects.all()), min_length=1, max_length=100
        ),
        "reason": Choice(["replace"], required=False),
    },
)
NewBatch = shape(
    "NewBatch",
    {
        "datasetId": Reference(lambda _: Dataset.objects.all()),
        "inputFormat": InputFormat(),
        "enableErrorDiagnostics": BooleanField(default=True),
        "partialIngestionPercent": _percent(help_text="The most bad rows that it may have."),
        "partialIngestionPercentage": _percent(help_text="The same."),
        "tags": DictField(child=ListField(child=Text(1000, allow_blank=True)), required=False),
        "replay": Replacement(required=False),
    },
)
BatchAction = shape(
    "BatchAction",
    {
        "action": Choice(["COMPLETE", "ABORT", "FAIL", "REVERT", "REPLAY"]),
        "reloadSource": BooleanField(
            default=False, help_text="After a revert, its dataflow loads the same data again."
        ),
    },
)
PreviewQuery = shape(
    "BatchPreviewQuery",
    {"format": Choice(_KINDS, required=False), **_text_fields(), "nrow": Integer(1, default=5)},
)


class PreviewColumn(TypedDict):
    cid: str
    name: str


class PreviewTable(TypedDict):
    columns: list[PreviewColumn]
    rows: list[dict[str, Any]]


class PreviewFormat(TypedDict):
    format: str
    delimiter: str
    quote: str
    charset: str
    header: bool


class BatchPreview(TypedDict):
    formatParams: PreviewFormat
    preview: PreviewTable


def _format(given: Json, usual: Format, place: str = "") -> Format:
    format = replace(usual, kind=_KINDS.get(given.get("format", ""), usual.kind))
    for name, own in _SETTINGS.items():
        if name in given:
            value = int(given[name]) if name == "header" else given[name]
            try:
                format = parse_format(vars(format) | {own: value})
            except DefinitionError as error:
                raise Refusal(400, f"{place}{name}: {error}") from error
    return format


def _shown(batch: Batch) -> WireBatch:
    return show_batch(batch_rows().get(pk=batch.pk))


def batch_in(batch: str, dataset: str) -> Batch:
    return Batch.objects.get(public_id=batch, dataset__public_id=dataset)


class NewBatches(SandboxEndpoint):
    wire_names = {"rules": f"tags.{TAG}", "predecessors": "replay.predecessors"}

    @operation("Create a batch to upload into", Permission.MANAGE_DATASETS, NewBatch, status=201)
    def post(self) -> WireBatch:
        body, tags = self.body, self.body.get("tags", {})
        if sum(len(values) or 1 for values in tags.values()) > MOST_VALUES:
            raise Refusal(400, f"tags: A batch's tags have at most {MOST_VALUES:,} values.")
        batch = services.create_batch(
            body["datasetId"],
            _format(body["inputFormat"], Format(), "inputFormat."),
            rules=tagged_rules(tags),
            threshold=body.get("partialIngestionPercent", body.get("partialIngestionPercentage")),
            diagnostics=body["enableErrorDiagnostics"],
            tags=tags,
            predecessors=body.get("replay", {}).get("predecessors", ()),
            actor=self.actor,
        )
        return _shown(batch)


class BatchActions(SandboxEndpoint):
    @operation("Act on a batch", Permission.MANAGE_DATASETS, query=BatchAction, atomic=False)
    def post(self, batch: str) -> WireBatch:
        """COMPLETE loads it in the background. ABORT and FAIL end it with nothing stored. REVERT
        takes it out again. REPLAY gives a new batch that tries its open failed rows again.
        """
        found, actor = Batch.objects.get(public_id=batch), self.actor
        match action := self.query["action"]:
            case "COMPLETE":
                services.complete_batch(found, actor=actor)
            case "ABORT" | "FAIL":
                services.abort_batch(found, as_failed=action == "FAIL", actor=actor)
            case "REVERT":
                revert_batch(found, reload_source=self.query["reloadSource"], actor=actor)
            case "REPLAY":
                found = replay_upload(found, actor=actor)
        return _shown(found)


class BatchPreviews(SandboxEndpoint):
    @operation("Preview an open batch's first file", Permission.MANAGE_DATASETS, query=PreviewQuery)
    def get(self, batch: str, dataset: str) -> BatchPreview:
        """Up to 100 rows. One that cannot be parsed is left out."""
        found = batch_in(batch, dataset)
        format, limit = _format(self.query, found.plan.format), min(self.query["nrow"], 100)
        seen = services.preview_batch(found, format, limit, actor=self.actor)
        ids = {name: f"c{number}" for number, name in enumerate(seen.columns)}
        return {
            "formatParams": {
                "format": next(name for name, kind in _KINDS.items() if kind == format.kind),
                "delimiter": format.delimiter,
                "quote": '"',
                "charset": format.encoding,
                "header": bool(format.header_line),
            },
            "preview": {
                "columns": [{"cid": cid, "name": name} for name, cid in ids.items()],
                "rows": [{ids[name]: value for name, value in row.items()} for row in seen.rows],
            },
        }
