from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from django.db import transaction

from apps.dataflows.replays import replay_run, upload_corrections
from apps.dataflows.services import set_mapping
from apps.datasets.schemas import update_schema
from forebay.cli.arguments import find_run, json_file
from forebay.cli.base import SandboxCommand, wrong_call
from forebay.cli.reporting import carry_out, print_report


class Command(SandboxCommand):
    help = "Take a run's failed rows through today's mapping and schema. None can land twice."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("run", help="the run's id")
        add("--schema", type=json_file, metavar="FILE", help="first change the dataset's schema")
        add("--mapping", type=json_file, metavar="FILE", help="first change the dataflow's mapping")
        add("--corrected", type=Path, metavar="FILE", help="what `forebay failed` gave, corrected")
        add("--json", action="store_true", help="print the result as JSON")
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        run, actor, corrected = find_run(options["run"]), self.actor, options["corrected"]
        if corrected and not corrected.is_file():
            raise wrong_call(f"There is no file {corrected}.")
        with transaction.atomic():
            if options["schema"] is not None:
                update_schema(run.dataflow.dataset.schema, options["schema"], actor=actor)
            if options["mapping"] is not None:
                set_mapping(run.dataflow, options["mapping"], actor=actor)
        if corrected:
            with corrected.open("rb") as file:
                chunks = iter(partial(file.read, 2**20), b"")
                replay = upload_corrections(
                    run.dataflow, corrected.name, chunks, inline=True, actor=actor
                )
        else:
            replay = replay_run(run, inline=True, actor=actor)
        print_report(carry_out(replay), as_json=options["json"])
