"""Calls that the parser spells out, because their arguments are not plain values."""

from collections.abc import Callable
from dataclasses import replace

from forebay.engine.prep.tree import Call, Literal, Node, Reference, Steps, mistake
from forebay.engine.schema.fields import EACH


def expand(call: Call, parse_path: Callable[[str], Steps | None]) -> Node:
    if call.name == "decode":
        return _decode(call)
    if call.name == "object_to_map" and len(call.arguments) > 1:
        return _object_to_map(call)
    if call.name in ("contains_key", "is_set") and len(call.arguments) == 1:
        [path] = call.arguments
        if not isinstance(path, Literal) or not isinstance(path.value, str):
            raise mistake(call.at, f'{call.name} takes a path in quotes, such as "buyer.city".')
        steps = parse_path(path.value) or tuple(path.value.split("."))
        dotted = len(steps) > 1 and all(isinstance(s, str) and s != EACH for s in steps)
        return replace(call, arguments=(Reference(steps, len(steps) * dotted, call.at),))
    return call


def _decode(call: Call) -> Call:
    """Gives `decode` the number of the first key that matches, and then the values."""
    if len(call.arguments) < 3:
        raise mistake(call.at, "decode takes a value, then at least one key and its result.")
    subject, *rest = call.arguments
    default = rest.pop() if len(rest) % 2 else Literal(None)
    matches = tuple(Call("==", (subject, key), at=call.at) for key in rest[::2])
    return replace(call, arguments=(Call("…true", matches, at=call.at), *rest[1::2], default))


def _object_to_map(call: Call) -> Call:
    from_pairs = replace(call, name="to_map")
    if len(call.arguments) > 2:
        return from_pairs
    is_array = Call("…array", call.arguments[:1], at=call.at)
    return Call("iif", (is_array, replace(call, name="array_to_map"), from_pairs), at=call.at)
