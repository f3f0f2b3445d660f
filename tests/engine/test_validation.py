import pytest

from forebay.engine.errors import Code
from tests.engine.loading import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER,
    MONEY,
    TEXT,
    array,
    map_of,
    obj,
    run,
)

UUID = "123e4567-e89b-12d3-a456-426614174000"
CONSTRAINTS = [
    ({**TEXT, "enum": ["gold"]}, ["gold"], ["Gold", ""], Code.ENUM),
    ({**INTEGER, "enum": [1, 2**70]}, ["01"], [2], Code.ENUM),
    ({**MONEY, "enum": [1.5]}, ["1.50"], [1], Code.ENUM),
    ({**DATE, "enum": ["2024-01-31"]}, ["2024/01/31"], ["2024-01-30"], Code.ENUM),
    ({**BOOLEAN, "const": True}, ["yes"], [False], Code.ENUM),
    ({**TEXT, "pattern": "[0-9]{2}"}, ["a12b"], ["a1"], Code.PATTERN),
    ({**TEXT, "minLength": 2, "maxLength": 3}, ["éé", "🙂🙂🙂"], ["é", "abcd"], Code.RANGE),
    ({**TEXT, "format": "uri"}, ["https://a.example/x?y=%20"], ["a/b", "http://a b"], Code.FORMAT),
    ({**TEXT, "format": "email"}, ["ida@shop.example"], ["ida", "a@b@c"], Code.FORMAT),
    ({**TEXT, "format": "uuid"}, [UUID], [UUID + "\n"], Code.FORMAT),
    ({**INTEGER, "maximum": 2**53}, [2**53], [2**53 + 1], Code.RANGE),
    ({**INTEGER, "minimum": 0.5, "exclusiveMaximum": 3}, [1, 2], [0, 3], Code.RANGE),
    ({**INTEGER, "minimum": 0, "maximum": 1e300}, [2**63 - 1], [-1], Code.RANGE),
    ({**MONEY, "exclusiveMinimum": 0.1, "maximum": 0.205}, [0.11, 0.2], [0.1, 0.21], Code.RANGE),
    ({**DOUBLE, "minimum": 0.1}, [0.1, "inf"], [0.09, "NaN"], Code.RANGE),
    (array(TEXT, minItems=1, maxItems=2), [["a"]], [[], ["a", "b", "c"]], Code.RANGE),
]


@pytest.mark.parametrize(("field", "good", "bad", "code"), CONSTRAINTS)
def test_a_constraint_holds_at_every_depth(tmp_path, field, good, bad, code):
    schema = obj(top=field, deep=map_of(array(obj(x=field))))
    rows = [{"top": v, "deep": {"k": [{"x": good[0]}, {"x": v}, {"x": v}]}} for v in good + bad]

    loaded = run(tmp_path, schema, [{"deep": {"k": [], "l": [None, {}]}}, {}, *rows])

    assert len(loaded.records()) == 2 + len(good)
    assert loaded.errors() == [[(code, "top"), (code, "deep[*][*].x")]] * len(bad)
    assert sum(loaded.outcome.faults.values()) == 2 * len(bad)


def test_a_required_child_matters_only_if_its_parent_is_present(tmp_path):
    line = obj("sku", sku=TEXT, n=INTEGER)
    rows = [{}, {"one": None, "many": [None]}, {"one": {}}, {"many": [{"sku": "a"}, {"n": 1}]}]

    loaded = run(tmp_path, obj(one=line, many=array(line)), rows)

    assert loaded.errors() == [[(Code.REQUIRED, "one.sku")], [(Code.REQUIRED, "many[*].sku")]]


def test_a_value_that_does_not_convert_is_not_also_called_missing(tmp_path):
    loaded = run(tmp_path, obj("day", day=DATE), "day\n03/04/2024\nNA\n")

    assert loaded.errors() == [[(Code.TYPE, "day")], [(Code.REQUIRED, "day")]]
    assert "set the date order" in loaded.failed()[0].errors[0].message
