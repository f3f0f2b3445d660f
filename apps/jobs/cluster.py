"""A django-q2 cluster that proves it still works, and that leaves no process behind."""

import multiprocessing
import os
import signal
import threading
import time
import uuid
from ctypes import c_bool, c_uint64
from typing import Any

from django.conf import settings
from django.db import connections
from django_q.brokers.orm import ORM
from django_q.cluster import Sentinel
from django_q.signing import SignedPackage

_PROBE = "probe"
_GLANCE_SECONDS = 0.2


class Cluster:
    """Shares no lock with its processes, since one that is killed would never release it."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("fork")
        self._beats = context.RawValue(c_uint64)
        self._stopping = context.RawValue(c_bool)
        self._seen = self._silence = 0
        self._sentinel = context.Process(target=self._guard)
        _die_with_parents()
        connections.close_all()
        self._sentinel.start()

    def is_working(self) -> bool:
        """Ask once a second. Counting the calls ignores time that the machine spent suspended."""
        beats = self._beats.value
        self._seen, self._silence = beats, self._silence + 1 if beats == self._seen else 0
        patience = 3 if self._stopping.value else settings.FOREBAY_LEASE_SECONDS + 3
        return self._sentinel.is_alive() and self._silence < patience

    def drain(self) -> None:
        """Asks it to finish what it has, and then to end."""
        self._stopping.value = True

    def wait(self, seconds: float) -> None:
        self._sentinel.join(seconds)

    def kill(self) -> None:
        self._sentinel.kill()
        self._sentinel.join()

    def _guard(self) -> None:
        stop, broker = threading.Event(), _ProbingBroker(self._beats)
        sentinel = Sentinel(stop, threading.Event(), uuid.uuid4(), broker, start=False)

        def watch() -> None:
            while True:
                time.sleep(_GLANCE_SECONDS)
                busy = [worker.timer.get_obj().value > 0 for worker in list(sentinel.pool)]
                if self._stopping.value:
                    stop.set()
                # No probe comes back while every worker has a task, or once they are draining.
                if any(busy) and (all(busy) or stop.is_set()):
                    self._beats.value += 1

        threading.Thread(target=watch, daemon=True).start()
        sentinel.start()


class _ProbingBroker(ORM):  # type: ignore[misc]
    """Slips in empty tasks, which must pass through this cluster's every queue and come back.

    Sent by way of the database, they could be answered by another cluster.
    """

    def __init__(self, beats: c_uint64) -> None:
        super().__init__()
        self.beats, self.due = beats, 0.0

    def dequeue(self) -> Any:
        if time.monotonic() < self.due:
            return super().dequeue()
        self.due = time.monotonic() + settings.FOREBAY_LEASE_SECONDS / 6
        task = {"id": _PROBE, "name": _PROBE, "func": "os.getpid", "args": (), "kwargs": {}}
        return [(_PROBE, SignedPackage.dumps(task))]

    def acknowledge(self, task_id: Any) -> None:
        self.beats.value += 1
        if task_id != _PROBE:
            super().acknowledge(task_id)


def _die_with_parents() -> None:
    """Makes every process that is forked from here on end when its parent does."""
    lineage = [os.getpid()]

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(_GLANCE_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    def in_child() -> None:
        threading.Thread(target=watch, args=(lineage[-1],), daemon=True).start()
        lineage.append(os.getpid())

    os.register_at_fork(after_in_child=in_child)
