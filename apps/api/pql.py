"""AEP's row filters, as expressions of the mapping language."""

import re
from typing import Any

from forebay.engine.errors import DefinitionError

_COMPARISONS = {"=": "==", **{sign: sign for sign in ("!=", "<", "<=", ">", ">=")}}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_WILDCARDS = {"%": ".*", "_": "."}
_FUNCTIONS = "=, !=, <, <=, >, >=, like, in, and, or and not"


def expression_of(node: Any) -> str:
    """Raises DefinitionError. Every name and value is quoted, so none can add an operator."""
    match node:
        case {"nodeType": "fieldLookup", "fieldName": str(name)} if name:
            return "${" + re.sub(r"[\\}]", r"\\\g<0>", name) + "}"
        case {"nodeType": "literal", "value": value}:
            return _literal(value)
        case {"nodeType": "fnApply", "fnName": str(name), "params": list(operands)}:
            return _apply(name.lower(), operands)
    raise DefinitionError(
        "A node is an fnApply with fnName and params, a fieldLookup with fieldName, or a literal "
        "with value."
    )


def _literal(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool() | int() | float():
            return repr(value).lower()
        case str():
            return f'"{value.translate(_ESCAPES)}"'
    raise DefinitionError("A literal is text, a number, a boolean or null. Only in takes a list.")


def _apply(name: str, operands: list[Any]) -> str:
    match name, operands:
        case _, [left, right] if name in _COMPARISONS:
            return f"{_operand(left)} {_COMPARISONS[name]} {_operand(right)}"
        case "and" | "or", [_, *_]:
            return _joined(name, [f"({expression_of(each)})" for each in operands])
        case "not", [only]:
            return f"!({expression_of(only)})"
        case "like", [subject, {"nodeType": "literal", "value": str(pattern)}]:
            return f"matches_regex({expression_of(subject)}, {_literal(_regex(pattern))})"
        case "in", [subject, {"nodeType": "literal", "value": [_, *_] as values}]:
            return _joined("or", [f"{_operand(subject)} == {_literal(each)}" for each in values])
        case "in", [subject, _, *_]:
            tests = [f"{_operand(subject)} == {_operand(each)}" for each in operands[1:]]
            return _joined("or", tests)
    raise DefinitionError(f"fnName is one of {_FUNCTIONS}, with the params that it takes.")


def _operand(node: Any) -> str:
    text = expression_of(node)
    return f"({text})" if node["nodeType"] == "fnApply" else text


def _joined(word: str, parts: list[str]) -> str:
    """In halves, since a long chain would nest deeper than an expression may."""
    if len(parts) <= 8:
        return f" {word} ".join(parts)
    half = len(parts) // 2
    return f"({_joined(word, parts[:half])}) {word} ({_joined(word, parts[half:])})"


def _regex(pattern: str) -> str:
    """Of SQL's LIKE, where a backslash makes the next character literal."""
    return "(?s)" + "".join(
        _WILDCARDS.get(token) or re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", token[-1])
        for token in re.findall(r"(?s)\\?.", pattern)
    )
