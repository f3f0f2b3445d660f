"""Puts alerts into words that any channel can carry."""

import re
from datetime import datetime
from typing import Any

from django.forms.utils import pretty_name

from apps.dataflows.models import Run

COUNTS = ("received", "ingested", "failed", "skipped", "warnings")
_TOP_ERRORS = 5


def flagless(message: object) -> str:
    """A message without the command-line options that it gives beside a setting's name."""
    text = re.sub(r'"(\w+)"(?= \(--)', lambda name: f"“{pretty_name(name[1])}”", str(message))
    return re.sub(r" \(--[a-z-]+\)", "", text)


def when(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def facts_of(run: Run) -> dict[str, Any]:
    """Counts and reasons. A run's errors never quote a row."""
    errors = [each for each in (*run.errors, *run.warning_list) if each["description"] != run.cause]
    return {
        "id": run.public_id,
        "status": str(run.status),
        "counts": {name: getattr(run, name) for name in COUNTS}
        if run.has_ended or run.is_stream
        else {},
        "errors": [
            {
                "code": each["code"],
                "count": each["count"],
                "description": flagless(each["description"]),
            }
            for each in errors[:_TOP_ERRORS]
        ],
    }
