"""Organisations, sandboxes and people."""

from django.contrib.auth.password_validation import validate_password
from django.db import transaction

from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.models import Organisation, Role, Sandbox, User
from apps.orgs.permissions import Preset


def ensure_operator() -> User:
    """The first operator. On a new installation, makes them and an organisation."""
    operators = User.objects.filter(is_superuser=True, is_active=True).order_by("pk")
    if operator := operators.first():
        return operator
    with transaction.atomic():
        operator, _ = User.objects.update_or_create(
            email="", defaults={"is_superuser": True, "is_active": True}
        )
        operator.set_unusable_password()
        operator.save()
        if not Organisation.objects.exists():
            first = Organisation(name="My organisation", slug="main")
            create_organisation(first, actor=Actor(operator))
    return operator


@transaction.atomic
def create_organisation(organisation: Organisation, *, actor: Actor) -> Sandbox:
    """Saves it with the built-in roles, and returns its production sandbox."""
    actor.require_operator()
    save_change(actor, organisation)
    for preset in Preset:
        role = Role(organisation=organisation, name=preset.label, preset=preset, all_sandboxes=True)
        save_change(actor, role)
    sandbox = Sandbox(
        organisation=organisation,
        name=Sandbox.DEFAULT_NAME,
        title="Production",
        type=Sandbox.Type.PRODUCTION,
    )
    save_change(actor, sandbox)
    return sandbox


def update_profile(user: User, *, email: str, name: str, password: str = "") -> None:
    """A person's change to their own details. A blank password keeps the current one."""
    user.email, user.name = email, name
    if password:
        validate_password(password, user)
        user.set_password(password)
    save_change(Actor(user), user, detail="Set a password" if password else "")
