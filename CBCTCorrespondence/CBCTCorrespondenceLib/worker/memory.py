"""What the worker keeps between jobs. Keys are digests of content, so nothing stale can be returned."""

import hashlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from cbct_correspondence.grid import Grid
from cbct_correspondence.progress import Progress

T = TypeVar("T")

_CAPACITY = 16  # five references with their correspondences and transforms, and a target
_kept: dict[str, Any] = {}
_lock = threading.Lock()


def digest(*parts: str | bytes | np.ndarray | Grid) -> str:
    state = hashlib.sha1(usedforsecurity=False)
    for part in parts:
        if isinstance(part, Grid):
            part = np.rint(part.to_world * 1e5).astype(np.int64)  # A saved scene gives back other last digits.
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(part.encode() if isinstance(part, str) else part)
    return state.hexdigest()


def remembered(key: str, compute: Callable[[], T]) -> T:
    """The value kept under the key, computed if there is none. The one unused for longest makes room."""
    with _lock:
        value = _kept.pop(key, None)
    value = compute() if value is None else value
    with _lock:
        _kept[key] = value
        if len(_kept) > _CAPACITY:
            del _kept[next(iter(_kept))]
    return value


def forget(progress: Progress) -> None:
    _kept.clear()
