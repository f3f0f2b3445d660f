"""Keeps a bounded amount of work under way beside the caller."""

import io
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from forebay.engine.formats.base import Input
from forebay.engine.formats.tables import TableInput

T = TypeVar("T")
R = TypeVar("R")

# Each thread has a few blocks in memory, so a large machine does not get one per core.
THREADS = min(os.cpu_count() or 1, 4)
_FETCHERS = 8
_SMALL_FILE = 2 * 2**20


def ahead(
    pool: Executor, work: Callable[[T], R], items: Iterable[T], depth: int = THREADS
) -> Iterator[R]:
    """Like `pool.map`, which would take in every item at once."""
    running: deque[Future[R]] = deque()
    for item in items:
        running.append(pool.submit(work, item))
        if len(running) > depth:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def fetched_ahead(inputs: Iterable[Input]) -> Generator[Input, None, None]:
    """The same inputs, the small ones in memory, so that their round trips to a store overlap."""
    pool = ThreadPoolExecutor(_FETCHERS, thread_name_prefix="forebay-fetch")
    try:
        yield from ahead(pool, _fetch, inputs, _FETCHERS)
    finally:
        pool.shutdown(cancel_futures=True)


def _fetch(input: Input) -> Input:
    if input.size > _SMALL_FILE or isinstance(input, TableInput):
        return input
    with input.open() as file:
        content = file.read()
    return replace(input, open=lambda: io.BytesIO(content))
