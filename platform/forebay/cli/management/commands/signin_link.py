from argparse import ArgumentParser
from typing import Any

from apps.orgs.credentials import create_sign_in_link
from apps.orgs.models import User
from apps.orgs.services import clear_second_factor
from forebay.cli import base


class Command(base.Command):
    help = "Print a link that signs a person in once, within an hour."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email", nargs="?", help="default: the first operator")
        parser.add_argument(
            "--clear-two-factor", action="store_true", help="for someone who has lost their codes"
        )
        super().add_arguments(parser)

    def perform(self, options: dict[str, Any]) -> None:
        user, email = self.actor.user, options["email"]
        if email:
            user = User.objects.filter(email=email.strip().lower(), is_active=True).first()
        if not user:
            raise base.wrong_call(
                f"No active user has the address {email}. Leave it out to sign the operator in."
            )
        if options["clear_two_factor"]:
            clear_second_factor(user, actor=self.actor)
        self.stdout.write(create_sign_in_link(user, actor=self.actor))
