"""Carries out a run in the foreground, and prints what it found."""

import json
import signal
import sys

from django.conf import settings

from apps.dataflows.execution import run_progressed
from apps.dataflows.models import Report, Run
from apps.dataflows.replays import open_rows
from apps.jobs.services import run_inline
from forebay.cli.base import FAILED, Error

COUNTS = ("received", "ingested", "failed", "warnings", "skipped")


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def watch_runs() -> None:
    run_progressed.listen(lambda now: show_progress(f"{now.percent_read}%, {now.received:,} rows"))


def carry_out(run: Run) -> Run:
    assert run.job
    watch_runs()
    # Asked to stop, it ends its run as it does on Ctrl-C, so that the next need not wait.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if run.dataflow.runs.filter(status=Run.Status.RUNNING).exists():
        print("Waiting for an earlier run to end, or to be found dead.", file=sys.stderr)
    run_inline(run.job)
    run.refresh_from_db()
    return run


def print_report(report: Report, *, as_json: bool) -> None:
    """Raises, for the exit code, if it failed."""
    show_progress("")
    run = report if isinstance(report, Run) and report.pk else None
    if as_json:
        counts = {name: getattr(report, name) for name in COUNTS}
        result = {"run": run and run.public_id, "status": report.status, **counts}
        print(json.dumps(result | {"errors": report.errors}))
    elif run or report.received or not report.cause:
        print("\n".join(_summary(report, run)))
    for heading, names in (
        ("Not loaded, since the mapping does not read them", report.new_columns),
        ("Mapped, but not in the source", report.vanished_columns),
        ("Many values no longer fit the type of", list(report.retyped_fields)),
        ("Added to the schema and the mapping", report.added_columns),
    ):
        if names:
            more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
            print(f"{heading}: {', '.join(names[:20])}{more}", file=sys.stderr)
    if report.status == Run.Status.FAILED:
        raise Error(report.cause, returncode=FAILED)


def _summary(report: Report, run: Run | None) -> list[str]:
    title = f"Run {run.public_id}" if run else "Dry run, with nothing stored"
    counts = [f"{getattr(report, name):,} {name}" for name in COUNTS[:3]]
    counts += [f"{report.skipped:,} skipped"] if report.skipped else []
    counts += [f"{report.warnings:,} with warnings"] if report.warnings else []
    lines = [f"{title}: {report.status}", ", ".join(counts)]
    lines += [
        f"  {entry['code']}  {entry['count']:,}  {entry['description']}"
        for entry in (*report.errors, *report.warning_list)
        if entry["description"] != report.cause
    ]
    lines += [
        f"{label}: {count:,}"
        for label, count in (
            ("Files skipped as already loaded", report.files_already_loaded),
            ("Files set aside", report.files_set_aside),
            ("Markers and empty files skipped", report.files_without_data),
            ("Failed rows still open", open_rows(run) if run and run.is_replay else 0),
        )
        if count
    ]
    if run:
        lines += [f"See the bad rows: forebay failed {run.public_id}"] if run.rejected else []
        lines.append(f"In the portal: {settings.FOREBAY_URL}{run.portal_path}")
    return lines
