import pytest

from forebay.engine.automap import personal_columns, suggest
from forebay.engine.prep.mapping import check_mapping
from forebay.engine.schema.compose import flatten
from forebay.engine.schema.parse import parse_schema
from forebay.engine.schema.standard import FIELD_GROUPS, STANDARD

PROFILE = parse_schema(flatten({"allOf": [{"$ref": name} for name in FIELD_GROUPS]}, STANDARD))
TEXT = {"type": "string"}


def record(**fields):
    return {"type": "object", "properties": fields}


def matched(rows, root=PROFILE, nested=False):
    """Each source's destination, with a question mark if in doubt. The rules must be savable."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    matches = suggest(root, rows, columns, nested=nested)
    if matches:
        rules = [{"source": match.source, "destination": match.destination} for match in matches]
        check_mapping(rules, root, None if nested else columns)
    return {match.source: match.destination + "?" * match.doubtful for match in matches}


@pytest.mark.parametrize(
    ("column", "value", "destination"),
    [
        *(
            (name, "Ann", "person.name.firstName")
            for name in ("first_name", "FirstName", "fname", "FIRST NAME", "given-name", "f_name")
        ),
        ("customer_surname", "Lee", "person.name.lastName"),
        ("email", "a@b.example", "personalEmail.address"),
        ("E-Mail Address", "a@b.example", "personalEmail.address"),
        ("zip", "00420", "homeAddress.postalCode"),
        ("cell", "555-010-2000", "mobilePhone.number"),
        ("home_phone", "5550102000", "homePhone.number"),
        ("Date of birth", "31/01/1990", "person.birthDate"),
        ("state", "OR", "homeAddress.stateProvince"),
        ("country_code", "NO", "homeAddress.countryCode"),
        ("person.name.lastName", "Lee", "person.name.lastName"),
        ("phone", "555-010-2000", "mobilePhone.number?"),
        ("billing_city", "Oslo", "homeAddress.city?"),
        ("fristname", "Ann", "person.name.firstName?"),
        ("name", "Ann Lee", "person.name.fullName?"),
        ("login", "a@b.example", "personalEmail.address?"),
        ("address", "1 Main St", None),
        ("number", "12", None),
        ("email_opt_in", "yes", None),
        ("country_id", "7", None),
        ("product_name", "Kelp", None),
        ("dob", "unknown", None),
        ("email", "yes", None),
    ],
)
def test_a_column_finds_its_field_or_none(column, value, destination):
    assert list(matched([{column: value}]).values()) == ([destination] if destination else [])


def test_a_destination_takes_its_best_source_and_a_tie_is_doubtful():
    assert matched([{"billing_zip": "1", "zip": "2"}]) == {"zip": "homeAddress.postalCode"}
    assert matched([{"fname": "A", "forename": "B"}]) == {"fname": "person.name.firstName?"}


def test_samples_that_do_not_convert_raise_a_doubt_that_quotes_none():
    rows = [{"birth_year": year} for year in ("1990", "1991", "secret")]
    [match] = suggest(PROFILE, rows, ["birth_year"], nested=False)
    assert match.doubtful
    assert match.reason.startswith("1 of 3 sample values do not convert")
    assert "secret" not in match.reason


def test_nested_sources_match_by_path_and_shape():
    items = {"type": "array", "items": record(sku=TEXT, quantity={"type": "integer"})}
    labels = {"type": "object", "additionalProperties": TEXT}
    tags = {"type": "array", "items": TEXT}
    root = parse_schema(record(items=items, labels=labels, tags=tags, note=TEXT, city=TEXT))
    row = {
        "items": [{"SKU": "a", "qty": 2}],
        "labels": {"k": "v"},
        "tags": ["x"],
        "note": ["not one value"],
        "ship to": {"city": "Oslo"},
    }
    assert matched([row], root, nested=True) == {
        "items[*].SKU": "items[*].sku",
        "items[*].qty": "items[*].quantity",
        "labels": "labels",
        "tags": "tags",
        "${ship to}.city": "city?",
    }


def test_every_column_of_a_wide_file_finds_the_field_of_its_name():
    names = [*(f"metric_{number}" for number in range(500)), "size", "%", "a.b", "単価"]
    root = parse_schema(record(**dict.fromkeys(names, TEXT)))
    matches = suggest(root, [dict.fromkeys(names, "1")], names[::-1], nested=False)
    assert [match.source for match in matches[:500]] == names[:500]
    assert len(matches) == len(names)
    assert not any(match.doubtful for match in matches)


def test_emails_and_phones_are_told_from_ids_dates_and_amounts():
    row = {
        "Login name": " a@b.example",
        "who": {"reach": "+47 22 00 00 00"},
        "tel": "5550102000",
        "order": "5550102000",
        "day": "2024-03-09",
        "amount": "+1234567.50",
        "ip": "192.168.100.200",
        "email_opt_in": "yes",
    }
    assert personal_columns([row], list(row)) == {
        "${Login name}": "email",
        "who.reach": "phone",
        "tel": "phone",
    }
