import json
import sys
from argparse import ArgumentParser, ArgumentTypeError
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.dataflows.jobs import run_progressed
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.runs import start_run
from apps.datasets.verdict import error_entry
from apps.jobs.services import run_inline
from forebay.cli.base import FAILED, SandboxCommand
from forebay.cli.setup import Request, set_up
from forebay.engine.errors import LoadError

COUNTS = ("received", "ingested", "failed", "warnings", "skipped")


class Command(SandboxCommand):
    help = "Load a file, a folder or an S3 prefix into a dataset. Again, it loads what is new."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("source", help="a path, or s3://bucket/prefix with the usual AWS_* variables")
        add("--dataset", required=True, help="its name; it is created if need be")
        add("--schema", type=_json_file, metavar="FILE", help="a JSON Schema (default: inferred)")
        add("--mapping", type=_json_file, metavar="FILE", help="a list of rules (default: by name)")
        add("--error-threshold", type=_percentage, metavar="PCT", help="share of bad rows allowed")
        add("--encoding", help="such as windows-1252 (default: utf-8)")
        add("--delimiter", help='one character, or "tab" (default: proposed from the file)')
        add("--date-order", choices=["dmy", "mdy"], help="for dates such as 01/02/2024")
        add("--on-change", choices=Dataflow.OnChange.values, help="what a changed file means")
        add("--json", action="store_true", help="print the result as JSON")
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        def given(*names: str) -> dict[str, Any]:
            return {name: options[name] for name in names if options[name] is not None}

        request = Request(
            source=options["source"],
            dataset=options["dataset"].strip(),
            schema=options["schema"],
            mapping=options["mapping"],
            format=given("encoding", "delimiter", "date_order"),
            settings=given("error_threshold", "on_change"),
        )
        try:
            dataflow = set_up(request, self.sandbox, self.actor, _show_inference)
        except LoadError as error:
            if options["json"]:
                errors = [error_entry(error.code, 0, error.message)]
                self._print_json(Run(status=Run.Status.FAILED, errors=errors))
            raise
        finally:
            _show("")
        run = start_run(dataflow, inline=True, actor=self.actor)
        assert run.job
        run_progressed.listen(lambda now: _show(f"{now.percent_read}%, {now.received:,} rows"))
        run_inline(run.job)
        _show("")
        run.refresh_from_db()
        if options["json"]:
            self._print_json(run)
        else:
            self._print_summary(run)
        if run.new_columns:
            names = ", ".join(run.new_columns[:20])
            self.stderr.write(f"Not loaded, since the mapping does not read them: {names}")
        if run.status == Run.Status.FAILED:
            raise CommandError(run.cause, returncode=FAILED)

    def _print_json(self, run: Run) -> None:
        counts = {name: getattr(run, name) for name in COUNTS}
        result = {"run": run.public_id or None, "status": run.status, **counts}
        self.stdout.write(json.dumps(result | {"errors": run.errors}))

    def _print_summary(self, run: Run) -> None:
        lines = [
            f"Run {run.public_id}: {run.status}",
            f"{run.received:,} received, {run.ingested:,} ingested, {run.failed:,} failed",
            *(
                f"  {error['code']}  {error['count']:,}  {error['description']}"
                for error in run.errors
                if error["description"] != run.cause
            ),
        ]
        if run.files_already_loaded:
            lines.append(f"Files skipped as already loaded: {run.files_already_loaded:,}")
        if run.files_set_aside:
            lines.append(f"Files set aside: {run.files_set_aside:,}")
        if run.files_without_data:
            lines.append(f"Markers and empty files skipped: {run.files_without_data:,}")
        if run.rejected:
            lines.append(f"See the bad rows: forebay failed {run.public_id}")
        lines.append(f"In the portal: {settings.FOREBAY_URL}{run.portal_path}")
        self.stdout.write("\n".join(lines))


def _show(progress: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{progress}", end="", file=sys.stderr, flush=True)


def _show_inference(done: int) -> None:
    _show(f"Inferring the schema: {done / 1e6:,.0f} MB read")


def _json_file(path: str) -> Any:
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise ArgumentTypeError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"{path} is not JSON: {error}") from error
    if content is None:
        raise ArgumentTypeError(f"{path} holds only null")
    return content


def _percentage(text: str) -> Decimal:
    try:
        if 0 <= (value := Decimal(text.removesuffix("%"))) <= 100:
            return value
    except InvalidOperation:
        pass
    raise ArgumentTypeError("give a percentage from 0 to 100")
