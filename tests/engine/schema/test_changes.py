import pytest

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.changes import check_change
from forebay.engine.schema.parse import parse_schema

TEXT, LONG = {"type": "string"}, {"type": "integer"}
BYTE = LONG | {"minimum": 0, "maximum": 100}


def decimal(precision, scale):
    return {"meta:xdmType": "decimal", "precision": precision, "scale": scale}


def change(old, new):
    return check_change(*(parse_schema({"properties": {"x": node}}) for node in (old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"properties": {"a": TEXT}}, {"properties": {"a": TEXT, "b": LONG}}),
        ({"properties": {"a": TEXT}}, {"properties": {"a": TEXT}, "required": ["a"]}),
        (TEXT, TEXT | {"title": "Name"}),
        (BYTE, LONG),
        (BYTE, decimal(5, 2)),
        (LONG, decimal(21, 2)),
        (decimal(5, 2), decimal(7, 3)),
        (TEXT | {"format": "date"}, TEXT),
        (TEXT | {"enum": ["a"]}, TEXT | {"enum": ["a", "b"]}),
        (TEXT | {"maxLength": 3, "pattern": "a"}, TEXT | {"maxLength": 4}),
    ],
)
def test_change_that_keeps_stored_rows_valid_is_allowed(old, new):
    assert change(old, new) is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ({"properties": {"a": TEXT}}, {"properties": {"b": TEXT}}, "x.a cannot be removed"),
        ({"type": "array", "items": TEXT}, {"type": "array", "items": LONG}, "cannot change"),
        ({"properties": {"a": TEXT}}, TEXT, "cannot change"),
        (LONG, BYTE, "cannot change"),
        (LONG, {"type": "number"}, "cannot change"),
        (LONG, decimal(18, 0), "cannot change"),
        (decimal(5, 2), decimal(5, 3), "cannot change"),
        (TEXT, TEXT | {"enum": ["a"]}, "fewer values"),
        (TEXT, TEXT | {"pattern": "a"}, "fewer values"),
        (LONG | {"minimum": 0}, LONG | {"minimum": 1}, "fewer values"),
    ],
)
def test_change_that_could_lose_stored_values_is_refused(old, new, cause):
    with pytest.raises(DefinitionError, match=cause):
        change(old, new)
