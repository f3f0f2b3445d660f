import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from forebay.cli import base
from forebay.cli.base import Error
from forebay.engine.formats.json_values import BadRecord, parse_record
from forebay.engine.prep.evaluation import Evaluated, Evaluator

_CHUNK = 2**20


class Command(base.Command):
    help = "Evaluate an expression on JSON rows, one on each line of standard input."
    needs_home = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("expression")
        super().add_arguments(parser)

    def run_from_argv(self, argv: list[str]) -> None:
        # An expression may start with a minus. With a space in it, it is not taken for an option.
        def plain(word: str) -> str:
            is_minus = word.startswith("-") and word != "-h" and not word.startswith("--")
            return f"{word} " if is_minus else word

        super().run_from_argv(list(map(plain, argv)))

    def perform(self, options: dict[str, Any]) -> None:
        evaluator, unreadable = Evaluator(options["expression"]), 0
        for lines in _arrivals():
            rows = list(map(_read, lines))
            results = iter(evaluator.evaluate([row for row in rows if isinstance(row, dict)]))
            for row in rows:
                unreadable += isinstance(row, Evaluated)
                result = row if isinstance(row, Evaluated) else next(results)
                line = f'{{"value": {result.json}, "warning": {json.dumps(result.warning)}}}\n'
                sys.stdout.buffer.write(line.encode())
            sys.stdout.buffer.flush()
        if unreadable:
            raise Error(f"Lines that could not be read: {unreadable:,}.")


def _arrivals() -> Iterator[list[bytes]]:
    """The whole lines that have come so far, without waiting for more."""
    pending = b""
    while chunk := os.read(sys.stdin.fileno(), _CHUNK):
        *lines, pending = (pending + chunk).split(b"\n")
        yield [line for line in lines if line.strip()]
    yield [pending] if pending.strip() else []


def _read(line: bytes) -> dict[str, Any] | Evaluated:
    try:
        return parse_record(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return Evaluated("null", "The line is not UTF-8.")
    except BadRecord as error:
        return Evaluated("null", str(error))
