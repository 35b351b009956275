"""Compiled kernels, and running them on all cores.

Kernels release the GIL and are spread over plain threads. Unlike numba's `prange` this nests, also spreads the numpy
work between kernels, compiles faster, and is safe to call from several threads. No result depends on the thread count.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import numba

# Full fastmath would assume that there is no NaN, which marks what lies outside a field of view.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"}, "error_model": "numpy"}
inline: Callable[[Callable[..., Any]], Any] = numba.njit(forceinline=True, **_OPTIONS)

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
# More than the cores, to take the places of threads that wait.
_pool = ThreadPoolExecutor(2 * THREADS, "cbct-correspondence")


class _Cores:
    """How many cores are at work beside the first. A thread more than there are cores only gets in the way."""

    def __init__(self) -> None:
        self._busy, self._lock = 0, threading.Lock()

    def take(self) -> bool:
        with self._lock:
            idle = self._busy < THREADS - 1
            self._busy += idle
        return idle

    def free(self, count: int = 1) -> None:
        with self._lock:
            self._busy -= count

    @contextmanager
    def lent(self) -> Iterator[None]:
        """The caller's own, while it waits."""
        self.free()
        try:
            yield
        finally:
            self.free(-1)


_cores = _Cores()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the code if numba finds a folder that it can write in."""
    try:
        return numba.njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # A shared temporary folder is no way out: the cache holds code that is run.
        return numba.njit(function, nogil=True, **_OPTIONS)


def in_parallel(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`work` of each item, in order. The caller works too, so that nested calls cannot starve."""
    items = list(items)
    results: list[Any] = [None] * len(items)
    waiting, lock = list(enumerate(items))[::-1], threading.Lock()

    def drain() -> None:
        try:
            while True:
                with lock:
                    if not waiting:
                        return
                    at, item = waiting.pop()
                results[at] = work(item)
        finally:
            with lock:
                waiting.clear()

    helpers: list[Future[None]] = []
    try:
        while len(helpers) < len(items) - 1 and _cores.take():
            helpers.append(_pool.submit(drain))
            helpers[-1].add_done_callback(lambda _: _cores.free())
        drain()
    finally:
        if started := [helper for helper in helpers if not helper.cancel()]:
            with _cores.lent():
                wait(started)
    for helper in started:
        helper.result()
    return results


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of independent jobs."""
    return in_parallel(lambda job: job(), jobs)


def over_range(compiled: Callable[..., Any], count: int, *arguments: Any, least: int = 1) -> None:
    """Call `compiled(start, stop, *arguments)` on pieces of `range(count)`, each at least `least` long."""
    pieces = max(min(4 * THREADS, count // least), 1) if THREADS > 1 else 1
    edges = [int(count) * piece // pieces for piece in range(pieces + 1)]
    in_parallel(lambda at: compiled(edges[at], edges[at + 1], *arguments), range(pieces))
