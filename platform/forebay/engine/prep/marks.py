"""Reads source text with the file's decimal mark, wherever an expression takes it as a number.

Everything else in an expression is plain: its literals, and text that it has worked on.
"""

from dataclasses import replace

from forebay.engine.prep.registry import look_up
from forebay.engine.prep.tree import Access, Call, Literal, Node, Reference

_NUMERIC_KINDS = ("number", "integer", "count")
_COMPARED_KINDS = ("ordered", "equatable", "ranked")
_READERS = ("to_integer", "to_bigint", "to_decimal", "to_float")
_TRIMMERS = ("trim", "ltrim", "rtrim")


def with_mark(node: Node, mark: str, is_number: bool) -> Node:
    """`is_number` says whether the node's own value is taken as one."""
    if isinstance(node, Reference):
        return Call("…plain", (node, Literal(mark))) if is_number else node
    if isinstance(node, Access):
        return replace(node, subject=with_mark(node.subject, mark, False))
    if isinstance(node, Literal):
        return node
    among_numbers = any(map(_gives_number, node.arguments))
    arguments = (
        with_mark(
            argument,
            mark,
            parameter.kind in _NUMERIC_KINDS
            or node.name in _READERS
            or (parameter.kind in _COMPARED_KINDS and among_numbers)
            or (is_number and (parameter.kind in ("alike", "ranked") or node.name in _TRIMMERS)),
        )
        for parameter, argument in look_up(node).bind(node)[: len(node.arguments)]
    )
    return replace(node, arguments=tuple(arguments))


def _gives_number(node: Node) -> bool:
    if isinstance(node, Call):
        # A function that does not give one of its arguments gives what its example does.
        kinds = {parameter.kind for parameter in look_up(node).parameters}
        if kinds & {"addend", "alike", "ranked"}:
            return any(map(_gives_number, node.arguments))
        return kinds == {"number"} or type(look_up(node).example[1]) in (int, float)
    return isinstance(node, Literal) and type(node.value) in (int, float)
