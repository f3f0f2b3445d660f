import pytest

from apps.orgs.actors import inside
from apps.orgs.models import AuditEntry
from forebay.cli.as_code.applying import apply
from forebay.cli.as_code.dumping import dump
from forebay.cli.as_code.mistakes import Mistake, show
from forebay.cli.as_code.reading import Reader
from forebay.cli.as_code.writing import write
from tests.factories import operator

ENVIRONMENT = {
    "FOREBAY_ACCOUNT_BUCKET_SECRET_KEY": "s3-secret-of-the-tests",
    "FOREBAY_ACCOUNT_SITE_SECRET": "inlet-secret-of-the-tests",
    "FOREBAY_DESTINATION_ON_CALL_URL": "http://127.0.0.1:9/hook-secret-of-the-tests",
}


def dumped(sandbox):
    with inside(sandbox):
        return write(dump(sandbox, actor=operator()))


def applied(text, sandbox, reader=None, environment=None, **options):
    setup = (reader or Reader()).read(text.encode())
    with inside(sandbox):
        return apply(setup, sandbox, environment=environment or {}, actor=operator(), **options)


def changes(plan):
    """Every step but the unchanged."""
    steps = (step for step in plan.steps if step.action != "unchanged")
    return {f"{step.action} {show(step.place)}": step.details for step in steps}


def refused(text, sandbox, **options):
    """The line that is blamed, and the message. It also checks that nothing changed."""
    reader, before = Reader(), (dumped(sandbox), audited(sandbox))
    with pytest.raises(Mistake) as caught:
        applied(text, sandbox, reader, **options)
    assert (dumped(sandbox), audited(sandbox)) == before
    return text.splitlines()[reader.line_of(caught.value) - 1].strip(), str(caught.value)


def audited(sandbox):
    with inside(sandbox):
        return AuditEntry.objects.count()


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)
