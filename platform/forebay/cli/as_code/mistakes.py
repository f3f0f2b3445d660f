"""Refusals, each with its place in the file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from forebay.engine.errors import DefinitionError, Failure

Place = tuple[str | int, ...]

# What the file calls the fields that services name otherwise.
_KEYS = {"is_union": "profile", "condition": "where", "limit": "threshold"}


class Mistake(Exception):
    def __init__(self, place: Place, message: str, line: int = 0) -> None:
        super().__init__(f"{show(place)}: {message}" if place else message)
        self.place, self.line = place, line


def show(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)[1:]


def choices(given: str, known: Iterable[str]) -> str:
    names = list(known)
    if near := get_close_matches(given, names, 1):
        return f"Did you mean {near[0]}?"
    return f"There are: {', '.join(names[:50]) or 'none'}."


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Gives that place, and the field that it names, to what a service refuses."""
    try:
        yield
    except ValidationError as error:
        if not hasattr(error, "error_dict"):
            raise Mistake(place, " ".join(error.messages)) from error
        name, messages = next(iter(error.message_dict.items()))
        key = _KEYS.get(name, name)
        below = () if name == NON_FIELD_ERRORS or place[-1:] == (key,) else (key,)
        raise Mistake((*place, *below), " ".join(messages)) from error
    except (DefinitionError, Failure) as error:
        raise Mistake(place, str(error)) from error
