"""Reads a whole selection in the background, to propose its schema and settle its format."""

import json
from dataclasses import asdict, replace
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.jobs.services import enqueue
from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission
from apps.sources.jobs import ReadSurvey
from apps.sources.models import Selection, Survey
from forebay.engine.formats.base import Format

Node = dict[str, Any]
Rules = list[dict[str, str]]


@transaction.atomic
def start_survey(selection: Selection, plan: Node | None = None, *, actor: Actor) -> Survey:
    """Replaces any earlier survey of its kind, whose job then has nothing to write to."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    selection.surveys.filter(plan__isnull=plan is None).delete()
    survey = Survey.objects.create(sandbox=selection.sandbox, selection=selection, plan=plan)
    enqueue(ReadSurvey, survey.pk, sandbox_id=selection.sandbox_id)
    return survey


class Findings:
    """What a selection's surveys prove of its format, and what they leave open."""

    def __init__(self, selection: Selection, *, infers: bool) -> None:
        surveys = {survey.plan is None: survey for survey in selection.surveys.order_by("pk")}
        self.selection = selection
        self.inference = surveys.get(True) if infers else None
        self.check = surveys.get(False)

    @property
    def format(self) -> Format:
        return _with_proof(_with_proof(self.selection.format, self.inference), self.check)

    @property
    def questions(self) -> dict[str, str]:
        surveys, format = filter(None, (self.check, self.inference)), self.format
        asked = {name: text for survey in surveys for name, text in survey.questions.items()}
        return {name: text for name, text in asked.items() if not getattr(format, name)}

    def covers(self, schema: Node, rules: Rules) -> bool:
        """Whether the check, ended or not, is of this mapping."""
        return self.check is not None and self.check.plan == self._plan(schema, rules)

    def start_check(self, schema: Node, rules: Rules, *, actor: Actor) -> None:
        """Does nothing if that has been done."""
        has_failed = self.check and self.check.state == Survey.State.FAILED
        if has_failed or not self.covers(schema, rules):
            self.check = start_survey(self.selection, self._plan(schema, rules), actor=actor)

    def settled_format(self, schema: Node, rules: Rules) -> Format:
        """Refuses while loading with this mapping would rest on a guess."""
        if not (
            self.check and self.check.state == Survey.State.DONE and self.covers(schema, rules)
        ):
            raise ValidationError("The data's dates and numbers have not been checked yet.")
        if self.questions:
            raise ValidationError(list(self.questions.values()))
        return self.format

    def _plan(self, schema: Node, rules: Rules) -> Node:
        format = asdict(_with_proof(self.selection.format, self.inference))
        # As it comes back from the database.
        return dict(json.loads(json.dumps({"schema": schema, "mapping": rules, "format": format})))


def _with_proof(format: Format, survey: Survey | None) -> Format:
    proven = survey.proven if survey else {}
    return replace(format, **{name: getattr(format, name) or proven[name] for name in proven})
