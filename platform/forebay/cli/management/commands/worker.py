import logging
import os
import socket
import time
from typing import Any

from django.db import close_old_connections, connections
from django_q.cluster import Cluster

from apps.jobs.tick import sign_off, tick
from forebay.cli import base
from forebay.cli.serving import stop_with_parent

logger = logging.getLogger(__name__)


class Command(base.Command):
    help = "Do the background work: runs, emails and sweeping. On SIGTERM it finishes what it has."

    def perform(self, options: dict[str, Any]) -> None:
        name = f"{socket.gethostname()}:{os.getpid()}"
        connections.close_all()
        cluster = Cluster()
        cluster.start()
        stop_with_parent()
        try:
            while cluster.sentinel.is_alive():
                try:
                    tick(name)
                except Exception:
                    # The database may be away for a while. The next tick tries again.
                    logger.exception("The tick failed")
                close_old_connections()
                time.sleep(1)
        finally:
            cluster.stop()
            sign_off(name)
