"""Reads the values of options."""

import json
from argparse import ArgumentTypeError
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from apps.dataflows.models import Run
from forebay.cli.base import wrong_call


def json_file(path: str) -> Any:
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise ArgumentTypeError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"{path} is not JSON: {error}") from error
    if content is None:
        raise ArgumentTypeError(f"{path} holds only null")
    return content


def filled(text: str) -> str:
    """An unset shell variable must not be taken for the current folder."""
    if not text.strip():
        raise ArgumentTypeError("it cannot be empty")
    return text


def short_name(text: str) -> str:
    if len(text := filled(text).strip()) > 200:
        raise ArgumentTypeError("a name has at most 200 characters")
    return text


def percentage(text: str) -> Decimal:
    try:
        if 0 <= (value := Decimal(text.removesuffix("%"))) <= 100 and value == round(value, 2):
            return round(value, 2)
    except InvalidOperation:
        pass
    raise ArgumentTypeError("give a percentage from 0 to 100, with at most two decimals")


def alias(text: str) -> tuple[str, str]:
    new, _, old = text.partition("=")
    if not new or not old:
        raise ArgumentTypeError("write the file's name, =, and the mapping's name")
    return new, old


def find_run(public_id: str) -> Run:
    if run := Run.objects.filter(public_id=public_id).first():
        return run
    raise wrong_call(f"There is no run {public_id} in this sandbox.")
