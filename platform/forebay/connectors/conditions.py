"""Compiles a row filter in the mapping language to SQL that keeps the language's meaning."""

import re
from decimal import Decimal

from forebay.connectors.condition_terms import Term, Terms, Type, is_single
from forebay.connectors.dialect import Dialect, Sql, bind, compose, join
from forebay.connectors.tables import Query
from forebay.engine.errors import DefinitionError
from forebay.engine.prep.sources import fold
from forebay.engine.prep.syntax import parse
from forebay.engine.prep.tree import Call, Literal, Node, Reference, mistake, suggestion
from forebay.engine.sql_types import SqlColumn

SUPPORTED = (
    "A database can evaluate comparisons, and, or, not, arithmetic, iif, coalesce, is_empty, "
    "lower, upper, trim, ltrim, rtrim, left, right, instr, size_of, equals, equalsIgnoreCase and "
    'date("2031-04-09"). Write a list as a == 1 or a == 2, "starts with" as left(a, 2) == "GB", '
    'and "contains" as instr(a, "x") >= 0.'
)
_ALIASES = {"lcase": "lower", "ucase": "upper"}
_PLAIN_TEXT = re.compile(r"character varying(\(\d+\))?$|(tiny|medium|long)?text\b|(var)?char\(")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def compile_condition(query: Query, dialect: Dialect) -> Sql:
    """Raises DefinitionError for a filter that a database cannot evaluate."""
    compiler = _Compiler(query, dialect)
    return compiler.test(compiler.term(parse(query.condition)))


def _test(template: str, *parts: Sql) -> Term:
    return Term(compose(f"({template})", *parts), Type.BOOLEAN, is_test=True)


class _Compiler:
    def __init__(self, query: Query, dialect: Dialect) -> None:
        self._columns, self._terms = query.table.columns, Terms(dialect, query.time_zone)
        self._quote, self._spell = dialect.quote, self._terms.spell

    def term(self, node: Node) -> Term:
        if isinstance(node, Literal):
            return self._terms.literal(node.value)
        if isinstance(node, Reference):
            return self._terms.column(self._column(node))
        if not isinstance(node, Call):
            raise DefinitionError(f"the filter reaches into a value. {SUPPORTED}")
        terms = [self.term(argument) for argument in node.arguments]
        try:
            return self._call(_ALIASES.get(node.name, node.name), node, terms)
        except DefinitionError as error:
            raise mistake(node.at, str(error)) from None

    def test(self, term: Term) -> Sql:
        return term.sql if term.is_test else self._terms.convert(term, Type.BOOLEAN).sql

    def _column(self, reference: Reference) -> SqlColumn:
        name = ".".join(map(str, reference.steps))
        found = [column for column in self._columns if column.name == name]
        found = found or [column for column in self._columns if fold(column.name) == fold(name)]
        if len(found) != 1:
            nearest = suggestion(name, (column.name for column in self._columns))
            raise mistake(reference.at, f'the table has no column "{name}"{nearest}')
        return found[0]

    def _call(self, name: str, call: Call, terms: list[Term]) -> Term:
        match name, terms:
            case "&&" | "||", [a, b]:
                word = "AND" if name == "&&" else "OR"
                return _test(f"{{}} {word} {{}}", self.test(a), self.test(b))
            case "!", [a]:
                return _test("({}) IS NOT TRUE", self.test(a))
            case "==", [a, b]:
                return self._narrowed(self._equal(a, b), *call.arguments)
            case "!=", [a, b]:
                return _test("{} IS NOT TRUE", self._equal(a, b).sql)
            case "<" | "<=" | ">" | ">=", [a, b]:
                return _test(f"{{}} {name} {{}}", *self._comparable(a, b))
            case "+" | "-" | "*" | "/" | "%", [a, b]:
                return self._calculate(name, a, b)
            case "date", [Term(literal=str(text))]:
                return self._terms.time(text.strip(), Type.INSTANT)
            case "is_empty", [a] if a.type != Type.OTHER:
                if a.type != Type.TEXT:
                    return self._equal(a, self._terms.literal(None))
                return _test("coalesce(char_length({}), 0) = 0", a.sql)
            case "coalesce", [_, *_]:
                values = self._terms.alike(*terms)
                sql = compose("coalesce({})", join(", ", (value.sql for value in values)))
                return Term(sql, _type_of(values))
            case "iif", [condition, *values] if len(values) == 2:
                values = self._terms.alike(*values)
                parts = self.test(condition), values[0].sql, values[1].sql
                return Term(compose("CASE WHEN {} THEN {} ELSE {} END", *parts), _type_of(values))
        return self._on_text(name, terms)

    def _on_text(self, name: str, terms: list[Term]) -> Term:
        def text(term: Term) -> Sql:
            return self._terms.convert(term, Type.TEXT).sql

        match name, terms:
            case "lower" | "upper", [a]:
                return Term(self._spell(name, text(a)), Type.TEXT)
            case "trim" | "ltrim" | "rtrim", [a]:
                ends = {"trim": "^{0}|{0}$", "ltrim": "^{0}", "rtrim": "{0}$"}[name]
                pattern = bind(ends.format(self._terms.spaces))
                return Term(self._spell("remove", text(a), pattern), Type.TEXT)
            case "left" | "right", [a, Term(literal=Decimal() as count)] if _is_count(count):
                return Term(compose(f"{name}({{}}, {{}})", text(a), bind(int(count))), Type.TEXT)
            case "instr", [a, b]:
                found = self._spell("position", text(a), text(b))
                return Term(compose("({} - 1)", found), Type.NUMBER)
            case "size_of", [a]:
                return Term(compose("char_length({})", text(a)), Type.NUMBER)
            case "equals" | "equalsIgnoreCase", [_, _]:
                sides = [text(term) for term in terms]
                if name != "equals":
                    sides = [self._spell("upper", side) for side in sides]
                return _test("{} = {}", *(self._spell("exact", side) for side in sides))
        raise DefinitionError(f'"{name}" cannot be used like this in a row filter. {SUPPORTED}')

    def _comparable(self, a: Term, b: Term) -> list[Sql]:
        pair = self._terms.alike(a, b)
        if _type_of(pair) == Type.TEXT:
            return [self._spell("exact", term.sql) for term in pair]
        return [
            self._spell("beside single", term.sql)
            if term.literal is not None and is_single(other.column)
            else term.sql
            for term, other in zip(pair, pair[::-1], strict=True)
        ]

    def _equal(self, a: Term, b: Term) -> Term:
        if Type.NULL in (a.type, b.type):
            other = b if a.type == Type.NULL else a
            if other.is_test:
                return _test("FALSE")
            value = self._quote(other.column.name) if other.column else other.sql
            return _test("({}) IS NULL", value)
        if a.literal is None and b.literal is None:
            return _test("{}", self._spell("same", *self._comparable(a, b)))
        return _test("{} = {}", *self._comparable(a, b))

    def _narrowed(self, exact: Term, *sides: Node) -> Term:
        """Adds a looser test that an index can answer, since an exact one on text has none."""
        subject, wanted = sorted(sides, key=lambda side: isinstance(side, Literal))
        # MySQL refuses to compare a column with a character that its character set lacks.
        text = wanted.value if isinstance(wanted, Literal) else None
        if not isinstance(text, str) or not text.isascii():
            return exact
        template, value = "{} = {}", text
        if isinstance(subject, Call) and subject.name == "left":
            subject, template = subject.arguments[0], "{} LIKE {} ESCAPE '!'"
            value = re.sub("[!%_]", r"!\g<0>", text) + "%"
        if not isinstance(subject, Reference):
            return exact
        column = self._column(subject)
        name = self._quote(column.name)
        if _PLAIN_TEXT.match(column.declared):
            name = self._spell("indexed", name)
        elif column.declared != "uuid" or not _UUID.fullmatch(value):
            return exact
        return _test(f"{template} AND {{}}", name, bind(value), exact.sql)

    def _calculate(self, symbol: str, a: Term, b: Term) -> Term:
        if symbol == "+" and Type.TEXT in (a.type, b.type):
            raise DefinitionError(f"a row filter cannot join text. {SUPPORTED}")
        a, b = (self._terms.convert(term, Type.NUMBER) for term in (a, b))
        if symbol == "-" and a.literal == 0 and isinstance(b.literal, Decimal):
            return self._terms.literal(b.literal.copy_negate())
        # A zero would end the whole read in PostgreSQL, and drop the row in MySQL.
        if symbol in "/%" and not b.literal:
            raise DefinitionError("a row filter can divide only by a number other than zero.")
        first = self._spell("dividend" if symbol == "/" else "operand", a.sql)
        template = f"({{}} {symbol.replace('%', '%%')} {{}})"
        return Term(compose(template, first, self._spell("operand", b.sql)), Type.NUMBER)


def _type_of(terms: list[Term]) -> Type:
    return next((term.type for term in terms if term.type != Type.NULL), Type.NULL)


def _is_count(number: Decimal) -> bool:
    return 0 <= number < 2**31 and number == int(number)
