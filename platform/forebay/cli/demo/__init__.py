"""`forebay up --demo`: a made-up shop's sandbox. A feature adds itself in `scenes`."""

import fcntl
import shutil
from collections.abc import Callable

from django.conf import settings

from apps.orgs.actors import Actor
from apps.orgs.models import Organisation, Sandbox
from apps.orgs.sandboxes import create_sandbox, delete_sandbox, retitle_sandbox
from forebay.cli.demo.feeds import files_root, folder_of

NAME = "demo"
# Its title until the last scene has ended. No other sandbox is ever made again.
UNFINISHED = "Unfinished demo, which the next start replaces"


def ensure_demo(actor: Actor, say: Callable[[str], None]) -> Sandbox:
    """Call it before a worker starts, which would take jobs from the past for lapsed ones."""
    with (settings.FOREBAY_HOME / "demo.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        organisation = Organisation.objects.earliest("pk")
        if found := organisation.sandboxes.filter(name=NAME).first():
            if found.title != UNFINISHED:
                return found
            shutil.rmtree(folder_of(found), ignore_errors=True)
            delete_sandbox(found, confirmation=NAME, actor=actor)

        say(f"Making the demo, with its source files in {files_root()}.")
        # Slow to import, and needed only once.
        from forebay.cli.demo.scenes import SCENES
        from forebay.cli.demo.stage import play

        sandbox = create_sandbox(
            organisation, name=NAME, title=UNFINISHED, type=Sandbox.Type.DEVELOPMENT, actor=actor
        )
        play(SCENES, sandbox, actor)
        retitle_sandbox(sandbox, "Demo", actor=actor)
        return sandbox
