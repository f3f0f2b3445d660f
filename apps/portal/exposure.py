"""Finds fields that may give away a column which another field hashes."""

from collections.abc import Iterable, Iterator, Mapping

from forebay.engine.prep.registry import look_up
from forebay.engine.prep.rules import parse_source
from forebay.engine.prep.sources import fold
from forebay.engine.prep.tree import Call, Node, Reference, references, show_steps, walk


def exposures(rules: Iterable[Mapping[str, str]]) -> list[tuple[str, str]]:
    """Each hashed column, with a field that is made from it unhashed."""
    sources = {rule["destination"]: parse_source(rule) for rule in rules}
    secrets = dict.fromkeys(
        found for source in sources.values() for found in hashed_columns(source)
    )
    pairs = (
        (show_steps(secret.steps), field)
        for field, source in sources.items()
        # A rule that hashes a column may also test it, as in `iif(a == "", null, sha256(a))`.
        for clear in set(references(source)) - set(hashed_columns(source))
        for secret in secrets
        if _holds(clear, secret)
    )
    return list(dict.fromkeys(pairs))


def hashed_columns(source: Node) -> Iterator[Reference]:
    for node in walk(source):
        if isinstance(node, Call) and look_up(node).family == "hashes":
            yield from references(node.arguments[0])


def _holds(outer: Reference, inner: Reference) -> bool:
    above, below = (fold(".".join(map(str, each.steps))) + "." for each in (outer, inner))
    return below.startswith(above)
