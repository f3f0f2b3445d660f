import sys
from argparse import ArgumentParser
from typing import Any

from apps.dataflows.models import Run
from apps.datasets.diagnostics import failed_rows, has_failed_rows, json_lines
from forebay.cli.base import SandboxCommand, wrong_call


class Command(SandboxCommand):
    help = "Write a run's failed rows as JSON lines."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("run", help="the run's id")
        parser.add_argument(
            "--reveal",
            action="store_true",
            help="show hashed columns and unparsable text in the clear (this is audited)",
        )
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        run = Run.objects.filter(public_id=options["run"]).first()
        if not run:
            raise wrong_call(f"There is no run {options['run']} in {self.sandbox}.")
        for batch in run.batches:
            if batch.rejected and not has_failed_rows(batch):
                self.stderr.write("Its failed rows expired, were reverted, or were never kept.")
            rows = failed_rows(batch, reveal=options["reveal"], actor=self.actor)
            sys.stdout.buffer.writelines(json_lines(rows))
