import pyarrow as pa
import pytest

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.parse import parse_schema

TEXT = {"type": "string"}


def field(node):
    return parse_schema({"properties": {"x": node}}).children[0]


@pytest.mark.parametrize(
    ("node", "stored"),
    [
        (TEXT, pa.string()),
        ({"type": ["string", "null"]}, pa.string()),
        ({"anyOf": [TEXT, {"type": "null"}]}, pa.string()),
        ({"enum": ["gold", "silver"]}, pa.string()),
        ({"type": "number"}, pa.float64()),
        ({"type": "boolean"}, pa.bool_()),
        ({"type": "integer"}, pa.int64()),
        ({"type": "integer", "minimum": 0}, pa.int64()),
        ({"type": "integer", "minimum": -128, "maximum": 128}, pa.int8()),
        ({"type": "integer", "minimum": 0, "maximum": 129}, pa.int16()),
        ({"type": "integer", "minimum": -(2**31), "maximum": 2**31}, pa.int32()),
        ({"type": "integer", "meta:xdmType": "short"}, pa.int16()),
        ({"meta:xdmType": "decimal", "precision": 9, "scale": 2}, pa.decimal128(9, 2)),
        ({"type": "string", "format": "date"}, pa.date32()),
        ({"type": "string", "format": "date-time"}, pa.timestamp("us", "UTC")),
        ({"type": "array", "items": TEXT}, pa.list_(pa.string())),
        ({"type": "object", "additionalProperties": TEXT}, pa.map_(pa.string(), pa.string())),
        ({"properties": {"y": TEXT}}, pa.struct([("y", pa.string())])),
    ],
)
def test_type_is_stored_as(node, stored):
    assert field(node).arrow_type == stored


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ({"type": "text"}, '"type" must be one of'),
        ({"type": ["string", "integer"]}, '"type" must be one of'),
        ({"type": "array"}, "one element type"),
        ({"type": "object"}, 'needs "properties"'),
        ({"type": "string", "pattern": "(?<=a)b"}, "not a regular expression"),
        ({"type": "string", "format": "postcode"}, "is unknown"),
        ({"type": "string", "minLength": 3, "maxLength": 2}, "is above"),
        ({"type": "string", "enum": [1]}, '"enum" must list'),
        ({"type": "integer", "minimum": "3"}, "must be a number"),
        ({"type": "integer", "multipleOf": 5}, 'cannot enforce "multipleOf"'),
        ({"meta:xdmType": "decimal", "precision": 39}, "precision"),
        ({"properties": {"y": TEXT}, "required": ["z"]}, "required but not defined"),
        ({"allOf": [TEXT, {"type": "integer"}]}, "defined twice"),
        ("string", "JSON object"),
    ],
)
def test_refusal_names_the_field_and_the_cause(node, cause):
    with pytest.raises(DefinitionError, match=rf"Field x.*{cause}"):
        field(node)


def test_references_resolve_within_the_document_and_are_never_fetched():
    document = {"$defs": {"code": TEXT}, "properties": {"x": {"$ref": "#/$defs/code"}}}
    assert parse_schema(document).arrow_schema == pa.schema([("x", pa.string())])

    with pytest.raises(DefinitionError, match="not a known class"):
        field({"$ref": "http://127.0.0.1:9/schema.json"})


def test_schema_that_contains_itself_is_refused():
    with pytest.raises(DefinitionError, match="refers to itself"):
        field({"$ref": "#"})


def test_references_that_multiply_are_refused():
    pairs = {
        f"d{n}": {"properties": {name: {"$ref": f"#/$defs/d{n + 1}"} for name in "ab"}}
        for n in range(30)
    }

    with pytest.raises(DefinitionError, match="at most 10,000 fields"):
        parse_schema({"$defs": pairs | {"d30": TEXT}, "$ref": "#/$defs/d0"})
