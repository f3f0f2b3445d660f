import pytest

from forebay.connectors.wildcards import (
    Pattern,
    escape,
    fixed_folder,
    is_pattern,
    propose_pattern,
    unescape,
)

PATHS = ["a.csv", "ab.csv", "a.csv.gz", "d/a.csv", "d/e/a.csv", "[x].csv", "*.csv"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.csv", ["a.csv", "ab.csv", "[x].csv", "*.csv"]),
        ("a?.csv", ["ab.csv"]),
        ("*/a.csv", ["d/a.csv"]),
        ("**/a.csv", ["a.csv", "d/a.csv", "d/e/a.csv"]),
        ("**/e/**/*", ["d/e/a.csv"]),
        ("**.gz", ["a.csv.gz"]),
        ("d/**", ["d/a.csv", "d/e/a.csv"]),
        ("?/", ["d/a.csv", "d/e/a.csv"]),
        ("[x]*", ["[x].csv"]),
        ("[*].*", ["*.csv"]),
        ("*a*.*v", ["a.csv", "ab.csv"]),
    ],
)
def test_matching(pattern, expected):
    compiled = Pattern(f"/in/{pattern}")

    assert [path for path in PATHS if compiled.matches(f"/in/{path}")] == expected
    assert all(compiled.reaches(fixed_folder(escape(f"/in/{path}"))) for path in expected)


def test_only_folders_that_could_hold_a_match_are_entered():
    pattern = Pattern("/in/dt=*/x.csv")

    assert [pattern.reaches(f"/in/{f}") for f in ("dt=1/", "old/", "dt=1/a/")] == [
        True,
        False,
        False,
    ]


def test_many_stars_do_not_hang():
    assert not Pattern("/" + "*a" * 40 + "*b").matches("/" + "a" * 200)
    assert not Pattern("/" + "**/a/" * 30 + "b").matches("/" + "a/" * 90 + "c")


@pytest.mark.parametrize("name", ["/a*.csv", "/a[*].csv", "/[[?]]", "/a[1]"])
def test_escaped_name_is_itself_and_no_pattern(name):
    assert unescape(escape(name)) == name
    assert not is_pattern(escape(name))


def test_fixed_folder():
    assert fixed_folder("/in/what[?]/2027-*/a.csv") == "/in/what?/"
    assert fixed_folder("/in/") == fixed_folder("/in/a.csv") == "/in/"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("orders_2027-01-02.csv", "orders_*.csv"),
        ("20270102.csv.gz", "*.csv.gz"),
        ("v2_20270102T101500Z.json", "v2_*.json"),
        ("orders 02.01.2027.csv", "orders *.csv"),
        ("sales-2027-01.csv", "sales-*.csv"),
        ("dt=2027-01-02/part-0.parquet", "dt=*/part-*.parquet"),
        ("2027/01/02/orders.csv", "*/*/*/orders.csv"),
        ("year=2027/month=1/day=2/a.csv", "year=*/month=*/day=*/a.csv"),
        ("why?_2027_01_02.csv", "why[?]_*.csv"),
        ("orders.csv", None),
        ("store_12345678.csv", None),
    ],
)
def test_proposal_for_a_dated_name(path, expected):
    root = "/backup-2026-05-01/"
    proposed = propose_pattern(root + path, root)

    assert proposed == (expected and root + expected)
    assert not proposed or Pattern(proposed).matches(root + path)
