import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from apps.sources.accounts import connect, create_account
from apps.sources.listing import list_files, matches
from apps.sources.selections import select
from forebay.connectors.registry import kinds
from tests.factories import make_member, operator

NAMES = ["a_1.csv", "a_2.csv", "a_3.csv.part", "b.csv", "dt=1/x.csv", "dt=1/_SUCCESS", "b*.csv"]


@pytest.fixture(params=["local", "s3"])
def account(request, sandbox, s3, tmp_path):
    values = {"root": f"{tmp_path}/"}
    if request.param == "s3":
        values = s3.account | {"bucket": s3.new_bucket()}
    for name in NAMES:
        if request.param == "s3":
            s3.put(values["bucket"], name, b"id\n1\n")
        else:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text("id\n1\n")
    return create_account(sandbox, request.param, "Shop", values, actor=operator())


def test_patterns_and_names_that_look_like_them(account):
    root = connect(account).root

    def names(pattern):
        found = matches(account, root + pattern, actor=operator()).entries
        return [entry.path.removeprefix(root) for entry in found]

    assert names("a_*") == ["a_1.csv", "a_2.csv"]
    assert names("dt=*/") == names("**/x.csv") == ["dt=1/x.csv"]
    assert names("later_*.csv") == []
    assert names("b*.csv") == names("b[*].csv") == ["b*.csv"]
    assert select(account, f"{root}b*.csv", actor=operator()).path == f"{root}b[*].csv"
    for outside in ("/*/x.csv", f"{root}*/../../*"):
        with pytest.raises(ValidationError, match="outside this account"):
            select(account, outside, actor=operator())
    with pytest.raises(PermissionDenied):
        matches(account, root, actor=make_member(account.sandbox, "viewer"))


@pytest.mark.parametrize("account", ["local"], indirect=True)
def test_pattern_needs_its_folder(account, tmp_path):
    with pytest.raises(ValidationError, match="No such file"):
        select(account, f"{tmp_path}/nope/*.csv", actor=operator())


@pytest.mark.parametrize("account", ["s3"], indirect=True)
def test_bucket_is_listed_only_under_the_fixed_prefix_and_past_one_page(account, s3):
    s3.put(account.settings["bucket"], "a_ é+%20&.csv", b"id\n1\n")
    connector, asked = connect(account), []

    def small_pages(params, **_):
        asked.append(params["Prefix"])
        params["MaxKeys"] = 2

    connector.client.meta.events.register("provide-client-params.s3.ListObjectsV2", small_pages)
    found = list(list_files(connector, f"{connector.root}a_*.csv"))

    assert [entry.name for entry in found] == ["a_ é+%20&.csv", "a_1.csv", "a_2.csv"]
    assert asked == ["a_", "a_"]
    assert found[0] == connector.find(found[0].path)


def test_catalog_describes_every_source():
    assert {each.category for each in kinds()} == {"Files", "Databases", "Streaming"}
    assert all(each.description for each in kinds())
    assert [each.kind for each in kinds() if each.is_operator_only] == ["local"]
