import logging
import os
import signal
import sys
import threading
from typing import Any

from django.db import close_old_connections

from apps.jobs.cluster import Cluster
from apps.jobs.presence import process_name
from apps.jobs.tick import recall_tasks, sign_off, tick
from apps.streams.lander import Lander
from forebay.cli import base
from forebay.cli.serving import PARENT, stop_with_parent

logger = logging.getLogger(__name__)


class Command(base.Command):
    help = "Do the background work: runs, streams and emails. On SIGTERM it finishes what it has."

    def perform(self, options: dict[str, Any]) -> None:
        name, stop = process_name(), threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        recall_tasks()
        cluster = Cluster()
        # After the cluster has forked, since a child of a process that has used polars hangs.
        lander = Lander()
        lander.start()
        stop_with_parent()
        try:
            while not stop.is_set() and cluster.is_working():
                try:
                    tick(name)
                except Exception:
                    # The database may be away for a while. The next tick tries again.
                    logger.exception("The tick failed")
                close_old_connections()
                stop.wait(1)
            if stop.is_set():
                cluster.drain()
                lander.stop()
                while cluster.is_working():
                    cluster.wait(1)
        finally:
            cluster.kill()
        if stop.is_set():
            sign_off(name)
            return
        logger.error("The worker has stalled, and is starting again")
        if PARENT in os.environ:
            sys.exit(1)
        # A new process is the only one that is sure to be safe to fork from.
        os.execv(sys.executable, sys.orig_argv)
