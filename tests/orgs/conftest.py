import pytest

from tests.orgs.people import make_holder


@pytest.fixture
def organisation(prod):
    return prod.organisation


@pytest.fixture
def role(organisation):
    """Looks one up by name."""
    return lambda name: organisation.roles.get(name=name)


@pytest.fixture
def owner(organisation):
    """The organisation's only admin."""
    return make_holder(organisation, "Admin")
