import sys
from argparse import ArgumentParser
from typing import Any

from apps.datasets import diagnostics
from forebay.cli.arguments import find_run
from forebay.cli.base import SandboxCommand


class Command(SandboxCommand):
    help = "Write a run's failed rows that are still open, as JSON lines."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("run", help="the run's id")
        parser.add_argument(
            "--reveal",
            action="store_true",
            help="show hashed columns and unparsable text in the clear (this is audited)",
        )
        other = parser.add_mutually_exclusive_group()
        other.add_argument("--csv", action="store_true", help="to correct in a spreadsheet")
        other.add_argument("--warnings", action="store_true", help="the rows with warnings instead")
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        run, write = find_run(options["run"]), sys.stdout.buffer.writelines
        how = {"reveal": options["reveal"], "actor": self.actor}
        if options["csv"]:
            write(diagnostics.failed_rows_csv(run.batches, **how))
        else:
            read = diagnostics.warned_rows if options["warnings"] else diagnostics.failed_rows
            for batch in run.batches:
                write(diagnostics.json_lines(read(batch, **how)))
        if run.rejected and not any(map(diagnostics.has_failed_rows, run.batches)):
            self.stderr.write("None of its failed rows is still open, or they were never kept.")
