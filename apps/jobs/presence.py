"""Proof that a process has ended, so that its jobs need not wait out their leases.

A process locks a file of its own in the home, and the kernel frees the lock however it ends.
"""

import fcntl
import os
import socket
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def own_mark() -> str:
    """Stands for this process for good, as no process id can."""
    return _take_mark(_folder(), os.getpid())


def is_gone(mark: str) -> bool:
    """False also when there is no telling, as of a process on another machine."""
    with suppress(OSError), (_folder() / mark.partition(" ")[0]).open() as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return _mark(Path(file.name), file.fileno()) == mark
    return False


def forget_ended(needed: Collection[str]) -> None:
    """Deletes the files of ended processes. A file deleted wrongly only makes a lease decide."""
    kept = {mark.partition(" ")[0] for mark in needed}
    for path in _folder().glob("*"):
        with suppress(OSError), path.open() as file:
            if path.name not in kept and path.stat().st_mtime < time.time() - 60:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()


def _folder() -> Path:
    return Path(settings.FOREBAY_HOME) / "processes"


@cache
def _take_mark(folder: Path, pid: int) -> str:
    """Cached by process id, since a forked child needs a mark of its own."""
    folder.mkdir(exist_ok=True)
    path = folder / uuid.uuid4().hex
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)  # Open until the process ends.
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return _mark(path, descriptor)


def _mark(path: Path, descriptor: int) -> str:
    # A free lock proves nothing on a copy of the file, or under a kernel that did not hold it.
    kernel = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else socket.gethostname()
    status = os.fstat(descriptor)
    return f"{path.name} {kernel} {status.st_dev} {status.st_ino}"
