from apps.orgs.actors import Actor
from apps.orgs.models import Membership, User
from tests.factories import numbers


def make_holder(organisation, role):
    """A member with that built-in role, which holds in every sandbox."""
    user = User.objects.create(email=f"{role.lower()}{next(numbers)}@team.example")
    member = Membership.objects.create(organisation=organisation, user=user)
    member.roles.add(organisation.roles.get(name=role))
    return Actor(user)
