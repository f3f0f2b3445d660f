"""Reads a whole selection in the background, to propose its schema."""

from django.db import transaction

from apps.jobs.services import enqueue
from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission
from apps.sources.jobs import ReadSurvey
from apps.sources.models import Selection, Survey


@transaction.atomic
def start_survey(selection: Selection, *, actor: Actor) -> Survey:
    """Replaces any earlier survey, whose job then has nothing to write to."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    Survey.objects.filter(selection=selection).delete()
    survey = Survey.objects.create(sandbox=selection.sandbox, selection=selection)
    enqueue(ReadSurvey, survey.pk, sandbox_id=selection.sandbox_id)
    return survey
