"""Reads source text with the file's decimal mark, wherever an expression takes it as a number.

Text that is cut, cleaned or joined is still the file's. Once the mapping has put a point or a
number of its own into it, it is plain, like a literal.
"""

from dataclasses import replace

from forebay.engine.prep.registry import look_up
from forebay.engine.prep.tree import Access, Call, Literal, Node, Reference, references, walk
from forebay.engine.schema.fields import NESTED, NUMERIC, Field, Kind

_NUMBER = Field("", Kind.DOUBLE)
_NUMBERS = Field("", Kind.ARRAY, item=_NUMBER)
_OTHER = Field("", Kind.STRING)

_NUMERIC_KINDS = ("number", "integer", "count")
_COMPARED_KINDS = ("ordered", "equatable", "ranked")
_CHOSEN_KINDS = ("alike", "ranked")
_READERS = ("to_integer", "to_bigint", "to_decimal", "to_float")
# Functions that pass text on, and the parameters that it comes from.
_CARRIERS = {
    **dict.fromkeys(("trim", "ltrim", "rtrim", "lower", "lcase", "upper", "ucase"), ("s",)),
    **dict.fromkeys(("substr", "left", "right", "split", "explode", "extract_regex"), ("s",)),
    **dict.fromkeys(("get_values", "str_to_object"), ("s",)),
    **dict.fromkeys(("lpad", "rpad"), ("s", "pad")),
    **dict.fromkeys(("concat", "coalesce", "decode", "first", "last", "[…]"), ("values",)),
    "replacestr": ("s", "new"),
    "join": ("separator", "items"),
    "iif": ("then", "otherwise"),
    "+": ("a", "b"),
    "get": ("obj",),
    "…[…]": ("subject",),
}


def with_mark(node: Node, mark: str, target: Field = _OTHER) -> Node:
    """`target` is what the node's own value is taken as."""
    if _is_numeric(target) and references(node) and _is_file_text(node) and not _hands_on(node):
        text = node if isinstance(node, Reference) else _spelled(node, mark)
        return Call("…plain", (text, Literal(mark)))
    if isinstance(node, Access):
        inner = _NUMBERS if _is_numeric(target) else _OTHER
        return replace(node, subject=with_mark(node.subject, mark, inner))
    if not isinstance(node, Call):
        return node
    arguments = zip(node.arguments, _targets(node, target), strict=True)
    return replace(node, arguments=tuple(with_mark(each, mark, to) for each, to in arguments))


def taken_as_numbers(node: Node, target: Field) -> list[Reference]:
    """The source fields whose decimal mark matters to an expression."""
    found = []
    for call in walk(with_mark(node, ",", target)):
        if isinstance(call, Call) and call.name in ("…plain", "…marked"):
            found += [each for each in call.arguments if isinstance(each, Reference)]
    return found


def _is_numeric(target: Field) -> bool:
    fields = [target, *(field for _, field in target.walk())]
    kinds = {field.kind for field in fields if field.kind not in NESTED}
    return bool(kinds) and kinds <= NUMERIC


def _hands_on(node: Node) -> bool:
    """Whether it gives arguments unchanged, so that each can be read by itself."""
    parameters = look_up(node).parameters if isinstance(node, Call) else ()
    return any(parameter.kind in (*_CHOSEN_KINDS, "element") for parameter in parameters)


def _carried(call: Call) -> list[bool]:
    bound = look_up(call).bind(call)[: len(call.arguments)]
    return [parameter.name in _CARRIERS[call.name] for parameter, _ in bound]


def _is_file_text(node: Node) -> bool:
    if isinstance(node, Literal):
        return node.value is None or (isinstance(node.value, str) and "." not in node.value)
    if isinstance(node, Access):
        return _is_file_text(node.subject)
    if isinstance(node, Reference):
        return True
    return node.name in _CARRIERS and all(
        _is_file_text(argument)
        for argument, is_carried in zip(node.arguments, _carried(node), strict=True)
        if is_carried
    )


def _spelled(node: Node, mark: str) -> Node:
    """File text, in which Parquet's typed numbers are written with the mark too."""
    if isinstance(node, Reference):
        return Call("…marked", (node, Literal(mark)))
    if isinstance(node, Access):
        return replace(node, subject=_spelled(node.subject, mark))
    if isinstance(node, Literal):
        return node
    if node.name == "+":
        # It adds typed numbers, which must stay such.
        return with_mark(node, mark)
    arguments = (
        _spelled(argument, mark) if is_carried else with_mark(argument, mark, target)
        for argument, is_carried, target in zip(
            node.arguments, _carried(node), _targets(node, _OTHER), strict=True
        )
    )
    return replace(node, arguments=tuple(arguments))


def _targets(call: Call, target: Field) -> list[Field]:
    """What each argument is taken as."""
    among_numbers = any(map(_gives_number, call.arguments))
    inner = target.item or _OTHER
    targets = []
    for place, (parameter, _) in enumerate(look_up(call).bind(call)[: len(call.arguments)]):
        kind = parameter.kind
        is_compared = kind in _COMPARED_KINDS and among_numbers
        if kind in _NUMERIC_KINDS or call.name in _READERS or is_compared:
            targets.append(_NUMBER)
        elif kind in _CHOSEN_KINDS and len(call.arguments) == 1:
            targets.append(Field("", Kind.ARRAY, item=target))
        elif kind in (*_CHOSEN_KINDS, "array", "map"):
            targets.append(target)
        elif kind in ("member", "members"):
            key, members = call.arguments[place - 1], inner if kind == "members" else target
            named = {Literal(child.name): child for child in members.children}
            member = named.get(key) if isinstance(key, Literal) else None
            targets.append(member or members.item or _OTHER)
        else:
            targets.append(inner if kind == "element" else _OTHER)
    return targets


def _gives_number(node: Node) -> bool:
    if isinstance(node, Call):
        # A function that does not give one of its arguments gives what its example does.
        kinds = {parameter.kind for parameter in look_up(node).parameters}
        if kinds & {"addend", "alike", "ranked"}:
            return any(map(_gives_number, node.arguments))
        return kinds == {"number"} or type(look_up(node).example[1]) in (int, float)
    return isinstance(node, Literal) and type(node.value) in (int, float)
