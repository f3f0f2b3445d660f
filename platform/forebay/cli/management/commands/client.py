import json
from argparse import ArgumentParser
from typing import Any

from apps.orgs.credentials import create_client
from apps.orgs.permissions import Preset
from forebay.cli.arguments import short_name
from forebay.cli.base import SandboxCommand


class Command(SandboxCommand):
    help = "Make credentials for the API, good for one sandbox. The secret is shown only now."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["create"])
        parser.add_argument("name", type=short_name)
        parser.add_argument(
            "--role", choices=Preset.values, default=Preset.ENGINEER, help="default: engineer"
        )
        super().add_arguments(parser)

    def perform_inside(self, options: dict[str, Any]) -> None:
        role = Preset(options["role"])
        client, secret = create_client(self.sandbox, options["name"], role, actor=self.actor)
        credentials = {
            "client_id": client.public_id,
            "client_secret": secret,
            "org_id": client.organisation.public_id,
            "sandbox": self.sandbox.name,
        }
        self.stdout.write(json.dumps(credentials))
