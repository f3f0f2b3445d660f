import os
import sys
from argparse import ArgumentParser
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from forebay.cli.as_code.applying import apply
from forebay.cli.as_code.mistakes import Mistake, show
from forebay.cli.as_code.plan import Plan
from forebay.cli.as_code.reading import MAX_BYTES, Reader
from forebay.cli.base import SandboxCommand, wrong_call


class Command(SandboxCommand):
    help = "Make a sandbox match a file from `forebay dump`. It deletes no resource."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="- is standard input")
        parser.add_argument("--plan", action="store_true", help="show the changes, and make none")
        parser.add_argument(
            "--update",
            action="append",
            default=[],
            metavar="NAME",
            help="let the file and the environment change this existing account or destination",
        )
        parser.add_argument(
            "--trust",
            action="append",
            default=[],
            metavar="ACCOUNT",
            help="let this account use the server's folders, private networks and cloud role",
        )
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        name, reader = options["file"], Reader()
        try:
            with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise wrong_call(f"Cannot read {name}: {error.strerror}.") from error
        try:
            plan = apply(
                reader.read(content),
                self.sandbox,
                environment=os.environ,
                updates=options["update"],
                trusts=options["trust"],
                only_plan=options["plan"],
                actor=self.actor,
            )
        except Mistake as mistake:
            where = f"{name}:{reader.line_of(mistake)}"
            raise wrong_call(_inert(f"{where}: {mistake} Nothing was changed.")) from mistake
        self._report(plan, "Planned for" if options["plan"] else "Applied to")

    def _report(self, plan: Plan, verb: str) -> None:
        for step in plan.steps:
            self.stdout.write(_inert(f"{step.action:<10} {show(step.place)}"))
            for detail in step.details:
                self.stdout.write(_inert(f"{'':<12} {detail}"))
        counts = Counter(step.action for step in plan.steps)
        summary = ", ".join(f"{count} {action}" for action, count in counts.items()) or "nothing"
        sandbox = f"{self.sandbox.organisation.slug}/{self.sandbox.name}"
        self.stdout.write(f"{verb} {sandbox}: {summary}.")
        for name, secret in plan.signing_secrets.items():
            self.stdout.write(_inert(f"The signing secret of {name}, shown only now: {secret}"))


def _inert(text: str) -> str:
    """A file must not be able to redraw the plan that someone is reading."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
