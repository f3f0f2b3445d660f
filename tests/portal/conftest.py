import pytest

from tests import factories
from tests.portal.visiting import Visitor


@pytest.fixture
def admin(sandbox):
    return Visitor(factories.make_member(sandbox), sandbox)


@pytest.fixture
def viewer(sandbox):
    return Visitor(factories.make_member(sandbox, "viewer"), sandbox)


@pytest.fixture
def operator(sandbox):
    return Visitor(factories.operator(), sandbox)


@pytest.fixture
def load(sandbox, tmp_path):
    """Runs a new dataflow over a folder of members."""

    def load(good, bad=0, **settings):
        (tmp_path / "members.csv").write_bytes(factories.members_csv(good, bad))
        return factories.run_to_end(factories.make_dataflow(sandbox, tmp_path, **settings))

    return load
