"""Compiled kernels, and running them on all cores.

Kernels release the GIL and are spread over plain threads. Unlike numba's `prange` this nests, also spreads the numpy
work between kernels, compiles faster, and is safe to call from several threads. No result depends on the thread count.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

import numba

# Full fastmath would assume that there is no NaN, which marks what lies outside a field of view.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"}, "error_model": "numpy"}
inline: Callable[[Callable[..., Any]], Any] = numba.njit(forceinline=True, **_OPTIONS)

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_Job = Callable[[], None]


class _Cores:
    """Gives waiting jobs to idle cores, the oldest first. A thread more than there are cores only gets in the way."""

    def __init__(self) -> None:
        self._busy = 0  # Beside the first
        self._queues: dict[int, deque[_Job]] = {}
        self._lock = threading.Lock()
        # More threads than cores, to take the places of those that wait.
        self._pool = ThreadPoolExecutor(4 * THREADS, "cbct-correspondence")

    def share(self, jobs: deque[_Job]) -> None:
        """Start every job: the first here, and each other wherever a core is free first."""
        job: _Job | None = jobs.popleft()
        try:
            with self._lock:
                self._queues[id(jobs)] = jobs
                self._wake()
            while job:
                job()
                with self._lock:
                    job = jobs.popleft() if jobs else None
        finally:
            with self._lock:
                del self._queues[id(jobs)]

    @contextmanager
    def lent(self) -> Iterator[None]:
        """The caller's own core, while it waits."""
        try:
            with self._lock:
                self._busy -= 1
                self._wake()
            yield
        finally:
            with self._lock:
                self._busy += 1

    def _wake(self) -> None:
        for _ in range(min(THREADS - 1 - self._busy, sum(map(len, self._queues.values())))):
            self._pool.submit(self._help)
            self._busy += 1

    def _help(self) -> None:
        while True:
            with self._lock:
                jobs = next(filter(None, self._queues.values()), None)
                if not jobs or self._busy >= THREADS:
                    self._busy -= 1
                    return
                job = jobs.popleft()
            job()


_cores = _Cores()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the code if numba finds a folder that it can write in."""
    try:
        return numba.njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # A shared temporary folder is no way out: the cache holds code that is run.
        return numba.njit(function, nogil=True, **_OPTIONS)


def in_parallel(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`work` of each item in order, or the first failure. The caller does the first, so nested calls cannot starve."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    results: list[Future[Any]] = [Future() for _ in items]

    def run(at: int) -> None:
        if results[at].set_running_or_notify_cancel():
            try:
                results[at].set_result(work(items[at]))
            except BaseException as error:
                results[at].set_exception(error)
                for later in results[at + 1 :]:
                    later.cancel()

    _cores.share(deque(partial(run, at) for at in range(len(items))))
    if not all(result.done() for result in results):
        with _cores.lent():
            wait(results)
    try:
        return list(map(Future.result, results))
    finally:
        results.clear()  # A failure's traceback leads back here, and such a cycle would keep whole scans in memory.


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of independent jobs."""
    return in_parallel(lambda job: job(), jobs)


def over_range(compiled: Callable[..., Any], count: int, *arguments: Any, least: int = 1) -> None:
    """Call `compiled(start, stop, *arguments)` on pieces of `range(count)`, each at least `least` long."""
    pieces = max(min(4 * THREADS, count // least), 1) if THREADS > 1 else 1
    edges = [int(count) * piece // pieces for piece in range(pieces + 1)]
    in_parallel(lambda at: compiled(edges[at], edges[at + 1], *arguments), range(pieces))
