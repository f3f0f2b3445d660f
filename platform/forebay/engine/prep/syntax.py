"""Parses expressions and destinations, and spells names so that they parse."""

import math
import re
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.shorthands import expand
from forebay.engine.prep.tree import (
    Access,
    Call,
    Literal,
    Node,
    Reference,
    Steps,
    branches,
    mistake,
)
from forebay.engine.schema.fields import EACH

MAX_LENGTH = 4096
MAX_NESTING = 100
_MAX_STEPS = 10_000  # `decode` repeats its first argument for each key.

_RESERVED = """new mod or break var lt for false while eq gt div not null continue else and ne
    true le if ge return _errors do function empty size"""
RESERVED = frozenset(_RESERVED.split())
_CONSTANTS = {"true": True, "false": False, "null": None}
_SYMBOLS = {
    **{"or": "||", "and": "&&", "not": "!", "div": "/", "mod": "%"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}
_ESCAPES = {"\\": "\\", '"': '"', "'": "'", "n": "\n", "r": "\r", "t": "\t"}
_PLAIN_NAME = re.compile(r"[^\W\d]\w*")

_GRAMMAR = r"""
?start: either | either QUESTION start ":" start -> choice
?either: both | either OR both -> binary
?both: equality | both AND equality -> binary
?equality: order | equality EQUALITY order -> binary
?order: sum | order ORDER sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: unary | product (STAR | DIVIDE) unary -> binary
?unary: value | (MINUS | NOT) unary -> prefix
?value: NUMBER -> number
    | TEXT -> text
    | NAME -> name
    | BRACED -> braced
    | NAME "(" items ")" -> call
    | "(" start ")"
    | OPEN items "]" -> array
    | CURLY (start ":" start ("," start ":" start)*)? "}" -> object
    | value "." (NAME | BRACED) -> member
    | value "." NAME "(" items ")" -> method
    | value OPEN (start | STAR) "]" -> index
items: (start ("," start)*)?

QUESTION: "?"
OR: /\|\||or\b/
AND: /&&|and\b/
EQUALITY: /[=!]=|(eq|ne)\b/
ORDER: /[<>]=?|[lg][te]\b/
PLUS: "+"
MINUS: "-"
STAR: "*"
DIVIDE: /[\/%]|(div|mod)\b/
NOT.2: /[!~]|not(?![\w$\\])/
OPEN: "["
CURLY: "{"
NUMBER: /[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?(?!\w)/
TEXT: /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/s
BRACED.2: /\$\{(\\.|[^}\\])*\}/s
NAME: /([^\W\d]|\$(?!\{))([\w$]|\\\.)*/
%ignore /\s+/
"""


@lru_cache(maxsize=4096)
def parse(source: str) -> Node:
    if _is_plain(source):
        return Reference((source,))
    if len(source) > MAX_LENGTH:
        raise DefinitionError(f"an expression may have at most {MAX_LENGTH:,} characters.")
    try:
        tree: Any = _parser().parse(source)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise mistake(len(source), "the expression ends too soon.") from None
        at = error.pos_in_stream or 0
        hint = "Check the quotes and brackets, and write a name with spaces as ${unit price}."
        raise mistake(at, f"{source[at : at + 12]!r} is not expected. {hint}") from None
    level: list[Node] = [tree]
    steps = 0
    for _ in range(MAX_NESTING):
        if (steps := steps + len(level)) > _MAX_STEPS:
            raise DefinitionError(f"an expression may take at most {_MAX_STEPS:,} steps.")
        level = [branch for node in level for branch in branches(node)]
    if level:
        raise DefinitionError(f"an expression may nest at most {MAX_NESTING} steps deep.")
    node: Node = tree
    return node


def quote_name(column: str) -> str:
    """A top-level name as a source or a destination spells it."""
    return column if _is_plain(column) else "${" + re.sub(r"[\\.}]", r"\\\g<0>", column) + "}"


def parse_path(source: str) -> Steps | None:
    try:
        node = parse(source)
    except DefinitionError:
        return None
    return node.steps if isinstance(node, Reference) else None


def _is_plain(name: str) -> bool:
    return bool(_PLAIN_NAME.fullmatch(name)) and name not in RESERVED


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def _at(token: Token) -> int:
    return token.start_pos or 0


def _names(token: Token) -> tuple[str, ...]:
    if token.type == "NAME":
        return (token.replace("\\.", "."),)
    names = [""]
    for part in re.findall(r"\\[\\.}]|.", token[2:-1], re.DOTALL):
        if part == ".":
            names.append("")
        else:
            names[-1] += part[-1]
    return tuple(names)


def _descend(subject: Node, steps: Steps) -> Node:
    if isinstance(subject, Reference):
        return Reference(subject.steps + steps, subject.braced, subject.at)
    if isinstance(subject, Access):
        return Access(subject.subject, subject.steps + steps)
    return Access(subject, steps)


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    def choice(self, condition: Node, mark: Token, then: Node, otherwise: Node) -> Node:
        return Call("iif", (condition, then, otherwise), at=_at(mark))

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        return Call(_SYMBOLS.get(operator, str(operator)), (left, right), at=_at(operator))

    def prefix(self, operator: Token, operand: Node) -> Node:
        if operator == "-":
            return Call("-", (Literal(0), operand), at=_at(operator))
        return Call(_SYMBOLS.get(operator, str(operator)), (operand,), at=_at(operator))

    def number(self, token: Token) -> Node:
        value = int(token) if token.isdigit() else float(token)
        if value >= (2**63 if token.isdigit() else math.inf):
            raise mistake(_at(token), "the number is too large.")
        return Literal(value)

    def text(self, token: Token) -> Node:
        def unescape(match: re.Match[str]) -> str:
            return chr(int(match[1], 16)) if match[1] else _ESCAPES.get(match[2], match[0])

        text = re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", unescape, token[1:-1])
        try:
            # Two \u escapes may be the halves of one character.
            return Literal(text.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeDecodeError:
            raise mistake(_at(token), "the text has half of a \\u pair.") from None

    def name(self, token: Token) -> Node:
        if token in _CONSTANTS:
            return Literal(_CONSTANTS[token])
        if token in RESERVED:
            raise mistake(
                _at(token), f'"{token}" is reserved. Write a field so named as ${{{token}}}.'
            )
        return Reference(_names(token), at=_at(token))

    def braced(self, token: Token) -> Node:
        names = _names(token)
        return Reference(names, len(names) if len(names) > 1 else 0, _at(token))

    def items(self, *items: Node) -> tuple[Node, ...]:
        return items

    def call(self, name: Token, arguments: tuple[Node, ...]) -> Node:
        return expand(Call(str(name), arguments, at=_at(name)), parse_path)

    def method(self, subject: Node, name: Token, arguments: tuple[Node, ...]) -> Node:
        keys = [key.value for key in arguments if isinstance(key, Literal)]
        if name == "get" and len(arguments) == len(keys) == 1 and isinstance(keys[0], str):
            return _descend(subject, (keys[0],))
        return Call(str(name), (subject, *arguments), method=True, at=_at(name))

    def array(self, bracket: Token, items: tuple[Node, ...]) -> Node:
        return Call("[…]", items, at=_at(bracket))

    def object(self, brace: Token, *pairs: Node) -> Node:
        return Call("{…}", pairs, at=_at(brace))

    def member(self, subject: Node, name: Token) -> Node:
        return _descend(subject, _names(name))

    def index(self, subject: Node, bracket: Token, key: Node | Token) -> Node:
        if isinstance(key, Token):
            return _descend(subject, (EACH,))
        if not isinstance(key, Literal):
            return Call("…[…]", (subject, key), at=_at(bracket))
        if isinstance(key.value, bool) or not isinstance(key.value, int | str):
            raise mistake(_at(bracket), "an index must be a whole number, a key or *.")
        return _descend(subject, (key.value,))
