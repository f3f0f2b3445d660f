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
