import sys
from argparse import ArgumentParser
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from apps.datasets.models import Dataset
from apps.datasets.services import find_dataset, read_dataset
from forebay.cli.base import SandboxCommand, wrong_call
from forebay.engine.export import export

FORMATS = ("jsonl", "csv", "parquet")


class Command(SandboxCommand):
    help = "Write a dataset's records."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("dataset")
        parser.add_argument("--format", choices=FORMATS, help="default: by --output, else jsonl")
        parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        dataset = find_dataset(options["dataset"])
        if not dataset:
            names = ", ".join(Dataset.objects.values_list("name", flat=True)[:50]) or "none"
            raise wrong_call(f"There is no dataset {options['dataset']}. There are: {names}.")
        output: Path | None = options["output"]
        ending = output.suffix[1:].lower() if output else ""
        format: Any = options["format"] or (ending if ending in FORMATS else "jsonl")
        batches = read_dataset(dataset, actor=self.actor)
        with output.open("wb") if output else nullcontext(sys.stdout.buffer) as out:
            try:
                export(batches, dataset.schema.root, format, out)
                out.flush()
            except BaseException:
                # Part of a dataset must not be left to pass for all of it.
                if output and output.is_file():
                    output.unlink()
                raise
