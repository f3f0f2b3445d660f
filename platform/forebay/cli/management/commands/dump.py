import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from forebay.cli.as_code.dumping import dump
from forebay.cli.as_code.writing import write
from forebay.cli.base import SandboxCommand


class Command(SandboxCommand):
    help = "Write a sandbox's schemas, datasets, accounts, dataflows and alerts as YAML."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        content = write(dump(self.sandbox, actor=self.actor)).encode()
        if output := options["output"]:
            output.write_bytes(content)
        else:
            sys.stdout.buffer.write(content)
