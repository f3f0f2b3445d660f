"""One application of a file, and its account of what happened to each resource."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.db import transaction

from apps.orgs.actors import Actor
from apps.orgs.models import NamedResource, Sandbox
from forebay.cli.as_code.mistakes import Mistake, Place, at, choices, show
from forebay.cli.as_code.portable import Names
from forebay.cli.as_code.writing import plain

R = TypeVar("R", bound=NamedResource)

CREATE, CHANGE, UNCHANGED, KEPT = "create", "change", "unchanged", "kept"
SKIPPED, ONLY_HERE = "skipped", "only here"


@dataclass
class Step:
    action: str
    place: Place
    details: list[str] = field(default_factory=list)


@dataclass
class Plan:
    sandbox: Sandbox
    actor: Actor
    environment: Mapping[str, str]
    updates: Collection[str]
    trusts: Collection[str]
    inward: Names
    outward: Names
    steps: list[Step] = field(default_factory=list)
    # By destination. They are shown once.
    signing_secrets: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def step(self, place: Place, look: Callable[[], object]) -> Iterator[Step]:
        """Compares what `look` sees before and after, and undoes a step that changed nothing.

        So a value that a service only respells, such as "tab", is no change and is not audited.
        """
        step = Step(UNCHANGED, place)
        self.steps.append(step)
        with at(*place), transaction.atomic():
            before = plain(look())
            yield step
            if before is None:
                step.action = CREATE
            elif changes := [*differences(before, plain(look())), *step.details]:
                step.action, step.details = CHANGE, changes
            else:
                transaction.set_rollback(True)


def differences(old: Any, new: Any, place: Place = ()) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), (*place, key))
        if [key for key in old if key in new] != [key for key in new if key in old]:
            yield f"{show(place)}: in another order"
    elif _text(old) != _text(new):
        yield f"{show(place)}: {_text(old)} -> {_text(new)}"


def _text(value: object) -> str:
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def find(model: type[R], slug: str) -> R | None:
    return model.objects.filter(slug=slug).first()


def referred_to(model: type[R], slug: str, place: Place) -> R:
    if found := find(model, slug):
        return found
    known = choices(slug, model.objects.order_by("slug").values_list("slug", flat=True))
    noun = model._meta.verbose_name
    raise Mistake(place, f"Neither the file nor the sandbox has the {noun} {slug}. {known}")


def give_slug(row: NamedResource, slug: str) -> None:
    """To a row that a service has just made, and named after its title."""
    row.slug = slug
    type(row).objects.filter(pk=row.pk).update(slug=slug)
