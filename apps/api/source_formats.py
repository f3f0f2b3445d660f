"""A source connection's `data`, to and from a format's settings."""

from collections.abc import Mapping
from typing import Any

from rest_framework.fields import ListField

from apps.api.errors import Refusal
from apps.api.fields import Choice, Integer, Text, shape
from apps.api.flow_service import flag, note
from apps.api.wire import Json
from apps.dataflows.assembly import filed_under
from forebay.engine.formats.propose import parse_format

SETTINGS = {
    "columnDelimiter": "delimiter",
    "encoding": "encoding",
    "headerLine": "header_line",
    "sheet": "sheet",
    "dateOrder": "date_order",
    "decimalMark": "decimal_mark",
    "timeZone": "time_zone",
    "nullWords": "null_words",
    "padShortRows": "pad_short_rows",
    "aliases": "aliases",
    "optionalColumns": "optional_columns",
}
FILE_FORMATS = ("delimited", "json", "parquet", "excel")


def common_fields() -> Json:
    """Those that AEP takes in more than one place."""
    packings = ("gzip", "bzip2", "zipDeflate", "tar", "tarGzip", "zstd")
    return {"columnDelimiter": note(10), "compressionType": Choice(packings, required=False)}


def setting_fields() -> Json:
    def texts(**options: Any) -> ListField:
        return ListField(child=Text(1000, allow_blank=True), max_length=1000, **options)

    return common_fields() | {
        "encoding": note(100),
        "headerLine": Integer(0, 9999, required=False, help_text="0 if there is no header."),
        "sheet": note(200),
        "dateOrder": Choice(["dmy", "mdy"], required=False),
        "decimalMark": Choice([".", ","], required=False),
        "timeZone": note(100, help_text="Of times that name none."),
        "nullWords": texts(required=False),
        "padShortRows": flag(),
        "aliases": ListField(child=texts(), max_length=1000, required=False),
        "optionalColumns": texts(required=False),
    }


SourceData = shape(
    "SourceDataBody",
    {
        "format": Choice([*FILE_FORMATS, "tabular"], required=False),
        **common_fields(),
        "properties": shape("FormatProperties", setting_fields())(required=False),
    },
)


def stated_settings(given: Mapping[str, Any], place: str = "") -> Json:
    """Only those that were given, so that the rest can be proposed from the data."""
    stated = {}
    for name, own in SETTINGS.items():
        if given.get(name, "") != "":
            with filed_under(place + name):
                parse_format({own: given[name]})
            stated[own] = given[name]
    return stated


def properties_of(data: Json) -> Json:
    return {**data.get("properties", {}), **data}


def format_of(data: Json, *, is_table: bool) -> Json:
    kind = data.get("format")
    if kind and (kind == "tabular") != is_table:
        wanted = "tabular" if is_table else " or ".join(FILE_FORMATS)
        raise Refusal(400, f"data.format: For this source, use {wanted}.")
    stated = stated_settings(properties_of(data), "data.properties.")
    return stated | ({"kind": "table" if is_table else kind} if kind or is_table else {})


def show_format(settings: Mapping[str, Any]) -> Json:
    kind = settings.get("kind")
    properties = {
        name: settings[own] for name, own in SETTINGS.items() if settings.get(own, "") != ""
    }
    shown = {"format": "tabular" if kind == "table" else kind} if kind else {}
    return shown | {"properties": properties}


def unshown(settings: Mapping[str, Any]) -> Json:
    """Those that the wire has no name for, which a change must leave as they are."""
    return {own: settings[own] for own in settings.keys() - {"kind", *SETTINGS.values()}}
