import pytest

from forebay.connectors.base import Policy, SourceError
from forebay.connectors.local import LocalConnector


def connector(root, **policy):
    return LocalConnector({"root": str(root)}, Policy(**{"trusted": True, **policy}))


def test_only_the_operators_account_reads_the_server(tmp_path):
    with pytest.raises(SourceError, match="Only the operator"):
        connector(tmp_path, trusted=False).test()


def test_link_out_of_the_root_is_not_followed(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "secret.csv").write_text("a\n1\n")
    (tmp_path / "in/link.csv").symlink_to(tmp_path / "secret.csv")
    local = connector(tmp_path / "in")
    [entry] = local.walk(local.root)

    with pytest.raises(SourceError, match="outside this account"), local.open(entry):
        pass


def test_folder_that_holds_forebays_home_is_refused(tmp_path):
    with pytest.raises(SourceError, match="overlaps"):
        list(connector(tmp_path, reserved=(str(tmp_path / "home"),)).walk(str(tmp_path)))


def test_file_that_changes_while_it_is_read_is_not_taken(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a\n1\n")
    local = connector(tmp_path)

    with pytest.raises(SourceError, match="changed while"), local.open(local.find(str(path))):
        path.write_text("a\n1\n2\n")


def test_no_byte_of_another_version_is_handed_on(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(b"a" * 200_000)
    local = connector(tmp_path)
    seen = []

    with pytest.raises(SourceError) as caught, local.open(local.find(str(path))) as file:
        seen.append(file.read(100_000))
        path.write_bytes(b"b" * 200_001)
        seen.append(file.read())
    assert (caught.value.passing, seen) == (True, [b"a" * 100_000])


def test_file_that_vanishes_after_the_listing_is_a_passing_fault(tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    local = connector(tmp_path)
    [entry] = local.walk(local.root)
    (tmp_path / "a.csv").unlink()

    with pytest.raises(SourceError) as caught, local.open(entry):
        pass
    assert caught.value.passing


def test_digest_is_the_same_in_whatever_order_the_file_was_read(tmp_path):
    (tmp_path / "a.parquet").write_bytes(bytes(range(256)) * 2000)
    local = connector(tmp_path)
    [entry] = local.walk(local.root)
    digests = local.digest_when_read([entry])

    with local.open(entry) as file:
        for position in (500_000, 0, 30_000, 300_000):
            file.seek(position)
            file.read(70_000)

    assert digests[entry] == connector(tmp_path).digest(entry)
