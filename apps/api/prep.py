"""Trying mappings and expressions without saving them, and the language's reference."""

from typing import Any, TypedDict

import msgspec
from rest_framework.fields import JSONField

from apps.api import source_formats as formats
from apps.api.errors import Refusal
from apps.api.fields import Text, shape
from apps.api.mapping_sets import SetBody, rules_of, schema_of
from apps.api.operations import operation
from apps.api.views import SandboxEndpoint
from apps.api.wire import Json
from apps.dataflows.assembly import filed_under
from apps.dataflows.mappings import Rule, judge_rules
from apps.orgs.permissions import Permission
from forebay.engine.formats.propose import parse_format
from forebay.engine.load import preview_mapping
from forebay.engine.messages import as_input
from forebay.engine.plan import Plan
from forebay.engine.prep.catalog import FAMILIES, catalog
from forebay.engine.prep.evaluation import Evaluator
from forebay.engine.prep.mapping import check_mapping
from forebay.engine.prep.registry import FUNCTIONS
from forebay.engine.prep.rules import parse_source
from forebay.engine.prep.tree import references, show_steps

MOST_ROWS = 100
VIEW = Permission.VIEW_SOURCES
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
_SETTINGS = ("dateOrder", "timeZone")

PreviewBody = shape(
    "MappingPreviewBody",
    {
        "data": JSONField(help_text=f"A row, or a list of up to {MOST_ROWS}."),
        "mappingSet": SetBody(),
        **{name: field for name, field in formats.setting_fields().items() if name in _SETTINGS},
    },
)
ExpressionBody = shape("ExpressionBody", {"expression": Text()})


class MappingError(TypedDict):
    source: str | None
    destination: str | None
    sourceType: str | None
    columnName: str | None
    exception: str


class RuleVerdict(TypedDict):
    status: str
    errors: list[MappingError] | None


class Validation(TypedDict):
    validationResponse: list[RuleVerdict]


class Previewed(TypedDict):
    data: Json | None
    errors: list[MappingError] | None


class FunctionParam(TypedDict):
    name: str
    type: str
    required: bool
    repeats: bool


class PrepFunction(TypedDict):
    category: str
    function: str
    description: str
    syntax: str
    returns: str
    returnType: str
    example: str
    result: str
    params: list[FunctionParam]


class PrepOperator(TypedDict):
    operatorSymbol: str
    methodName: str
    numberOfOperands: int
    description: str
    example: str


def _error(rule: Rule, message: str, column: str | None = None) -> MappingError:
    return {
        "source": rule.get("source"),
        "destination": rule.get("destination"),
        "sourceType": rule.get("sourceType"),
        "columnName": column,
        "exception": message,
    }


class Validate(SandboxEndpoint):
    @operation("Check a mapping set", VIEW, SetBody, atomic=False)
    def post(self) -> Validation:
        """One verdict for each rule. A fault of the whole set is one more, at the end."""
        rules = rules_of(self.body)
        faults, whole = judge_rules(rules, schema_of(self.body).root)
        judged = [*zip(rules, faults, strict=True), *([(Rule(), whole)] if whole else [])]
        verdicts = [
            RuleVerdict(status="FAILED", errors=[_error(rule, fault)])
            if fault
            else RuleVerdict(status="SUCCESS", errors=None)
            for rule, fault in judged
        ]
        return {"validationResponse": verdicts}


class Preview(SandboxEndpoint):
    @operation("Preview a mapping set", VIEW, PreviewBody, atomic=False)
    def post(self) -> list[Previewed]:
        """Rows are judged as a run would judge them, so one that fails has no `data`."""
        data, given = self.body["data"], self.body["mappingSet"]
        rows = data if isinstance(data, list) else [data]
        if not 0 < len(rows) <= MOST_ROWS or not all(isinstance(row, dict) for row in rows):
            raise Refusal(400, f"data: Give an object, or a list of 1 to {MOST_ROWS} objects.")
        schema = schema_of(given, "mappingSet.")
        format = parse_format(formats.stated_settings(self.body) | {"kind": "json"})
        with filed_under("mappingSet.mappings"):
            rules = check_mapping(rules_of(given), schema.root)
            lines = as_input(msgspec.json.Encoder().encode_lines(rows))
            found = preview_mapping(Plan(schema.document, rules, format), lines, MOST_ROWS)
        return [
            {"data": each["record"], "errors": [_blame(rules, e) for e in each["errors"]] or None}
            for each in found
        ]


def _blame(rules: list[Rule], error: Json) -> MappingError:
    field = error["field"]
    fitting = [rule for rule in rules if f"{field}.".startswith(f"{rule['destination']}.")]
    if not fitting:
        return _error({"destination": field} if field else {}, error["message"])
    rule = max(fitting, key=lambda rule: len(rule["destination"]))
    columns = (show_steps(each.steps) for each in references(parse_source(rule)))
    return _error(rule, error["message"], next(columns, None))


class ValidateExpression(SandboxEndpoint):
    @operation("Check an expression", VIEW, ExpressionBody, atomic=False)
    def post(self) -> bool:
        with filed_under("expression"):
            Evaluator(self.body["expression"])
        return True


def _type_of(result: Any) -> str:
    return "any" if result is None else _TYPES.get(type(result), "object")


class Functions(SandboxEndpoint):
    @operation("List the mapping language's functions", VIEW)
    def get(self) -> list[PrepFunction]:
        """`returnType` is the JSON type of the example's result."""
        return [
            {
                "category": FAMILIES[info.family],
                "function": name,
                "description": info.description,
                "syntax": FUNCTIONS[name].signature,
                "returns": info.description,
                "returnType": _type_of(info.result),
                "example": info.example,
                "result": msgspec.json.encode(info.result).decode(),
                "params": [
                    FunctionParam(
                        name=each.name,
                        type=each.kind,
                        required=not each.default,
                        repeats=each.repeats,
                    )
                    for each in FUNCTIONS[name].parameters
                ],
            }
            for info in catalog()
            for name in (info.name, *info.aliases)
        ]


class Operators(SandboxEndpoint):
    @operation("List the mapping language's operators", VIEW)
    def get(self) -> list[PrepOperator]:
        return [
            {
                "operatorSymbol": symbol,
                "methodName": function.build.__name__,
                "numberOfOperands": len(function.parameters),
                "description": function.description,
                "example": function.example[0],
            }
            for symbol, function in FUNCTIONS.items()
            # The parser's own steps have an ellipsis in their names.
            if not symbol.isidentifier() and "…" not in symbol
        ]
