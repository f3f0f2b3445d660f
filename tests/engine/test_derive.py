from forebay.engine.derive import derive_schema
from forebay.engine.formats.base import Format
from forebay.engine.schema.infer import infer
from tests.engine.loading import as_input, calculated, rule, run


def load(tmp_path, content, mapping):
    kind, source = as_input(content)
    schema = derive_schema(mapping, infer([source], Format(kind)).schema, kind)
    return run(tmp_path, schema, content, mapping=mapping).records()


def test_fields_take_the_types_of_their_sources_and_calculations(tmp_path):
    mapping = [
        rule("qty", "order.quantity"),
        rule("shop", "origin", "STATIC"),
        calculated("qty / 2", "half"),
        calculated("qty > 2", "isLarge"),
        calculated('split(tags, ";")', "tags"),
        calculated("date(day)", "at"),
    ]

    assert load(tmp_path, "QTY,tags,day,dropped\n3,a;b,2027-01-02,x\n", mapping) == [
        {
            "order": {"quantity": 3},
            "origin": "shop",
            "half": 1.5,
            "isLarge": True,
            "tags": ["a", "b"],
            "at": "2027-01-02T00:00:00Z",
        }
    ]


def test_nested_sources_and_destinations(tmp_path):
    record = {"buyer": {"age": 40}, "lines": [{"n": 1}, {"n": 2}]}
    mapping = [
        rule("buyer", "person"),
        rule("lines[*].n", "items[*].count"),
        rule("lines[1].n", "sizes[0]"),
    ]

    assert load(tmp_path, [record], mapping) == [
        {"person": {"age": 40}, "items": [{"count": 1}, {"count": 2}], "sizes": [2]}
    ]
