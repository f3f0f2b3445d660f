from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from apps.dataflows.execution import note_failure
from apps.dataflows.models import Dataflow, DryRun, Report
from apps.dataflows.plans import plan_of
from apps.dataflows.rehearsal import rehearse
from apps.dataflows.runs import start_run
from apps.dataflows.services import SETTINGS
from forebay.cli.arguments import alias, filled, json_file, percentage, short_name
from forebay.cli.base import SandboxCommand
from forebay.cli.reporting import carry_out, print_report, show_progress, watch_runs
from forebay.cli.setup import Request, set_up
from forebay.engine.errors import LoadError
from forebay.engine.formats.base import Format


class Command(SandboxCommand):
    help = "Load a file, a folder or an S3 prefix into a dataset. Again, it loads what is new."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "source",
            type=filled,
            help="a path, or s3://bucket/prefix with the usual AWS_* variables",
        )
        add("--dataset", type=short_name, required=True, help="its name; it is created if need be")
        add("--schema", type=json_file, metavar="FILE", help="a JSON Schema (default: inferred)")
        add("--mapping", type=json_file, metavar="FILE", help="a list of rules (default: by name)")
        add("--error-threshold", type=percentage, metavar="PCT", help="share of bad rows allowed")
        add("--encoding", help="such as windows-1252 (default: utf-8)")
        add("--delimiter", help='one character, or "tab" (default: proposed from the file)')
        add("--date-order", choices=["dmy", "mdy"], help="for dates such as 01/02/2024")
        add("--decimal-mark", choices=[".", ","], metavar="MARK", help='"." or ",", as in 1.234,5')
        add("--sheet", help="the sheet to read, if a workbook has several with data")
        add("--header-line", type=int, metavar="N", help="0 for none (default: proposed)")
        add("--no-header", dest="header_line", action="store_const", const=0, help="the same as 0")
        add("--pad-short-rows", action=BooleanOptionalAction, help="missing last cells are null")
        add(
            "--optional",
            dest="optional_columns",
            action="append",
            metavar="COLUMN",
            help="a mapped column that a file may lack",
        )
        add(
            "--alias",
            dest="aliases",
            action="append",
            type=alias,
            metavar="NEW=OLD",
            help="another name that a file may have for a mapped column",
        )
        add("--on-change", choices=Dataflow.OnChange.values, help="what a changed file means")
        add(
            "--filter",
            dest="row_filter",
            metavar="EXPRESSION",
            help="keep only rows where it is true",
        )
        add(
            "--allow-warnings",
            dest="allows_warnings",
            action=BooleanOptionalAction,
            help="a calculated field that fails gives null and a warning",
        )
        add(
            "--add-new-columns",
            dest="adds_new_columns",
            action=BooleanOptionalAction,
            help="add new source columns to the schema and the mapping",
        )
        add("--dry-run", action="store_true", help="report what a run would, and store nothing")
        add("--json", action="store_true", help="print the result as JSON")
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        def given(names: Iterable[str]) -> dict[str, Any]:
            return {name: options[name] for name in names if options.get(name) is not None}

        request = Request(
            source=options["source"],
            dataset=options["dataset"],
            schema=options["schema"],
            mapping=options["mapping"],
            format=given(field.name for field in fields(Format)),
            settings=given(SETTINGS),
            is_dry_run=options["dry_run"],
        )
        dataflow, rehearsal = Dataflow(), DryRun()
        report: Report = rehearsal
        try:
            dataflow = set_up(request, self.sandbox, self.actor, _show_inference)
            if request.is_dry_run:
                watch_runs()
                rehearse(rehearsal, dataflow, plan_of(dataflow))
            else:
                report = carry_out(start_run(dataflow, inline=True, actor=self.actor))
        except LoadError as error:
            note_failure(report, dataflow, error)
        print_report(report, as_json=options["json"])


def _show_inference(done: int) -> None:
    show_progress(f"Reading the whole source first: {done / 1e6:,.0f} MB")
