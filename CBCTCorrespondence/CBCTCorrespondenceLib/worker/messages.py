"""What passes between Slicer and the worker. It goes through pipes, so no copy of a scan is ever on disk."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedIOBase
from typing import IO, Any, NamedTuple

import numpy as np

UnmeasuredProgress = Callable[[str, None], None]
"""The progress of a job that cannot tell how far it is."""

Packed = list[Any]
"""A message's pickle, then the memory of its large arrays. The threads on the pipes move these, and import nothing."""

_LARGE_BYTES = 1 << 16


class WorkerError(RuntimeError):
    """A job failed for a reason other than its input."""


class Started(NamedTuple):
    processId: int


class Step(NamedTuple):
    """The stage that is running, and the share of the job that is done if that is known."""

    stage: str
    done: float | None = None


class Question(NamedTuple):
    """About a lent scan: for some of its planes, or else for its key. The answer comes under the same ticket."""

    ticket: int
    scan: int
    planes: slice | None


class Finished(NamedTuple):
    value: Any = None
    error: Exception | None = None
    details: str = ""


def pack(message: object) -> Packed:
    """Large arrays are not copied."""
    large = []

    def staysInside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BYTES:
            return True
        large.append(buffer.raw())
        return False

    return [pickle.dumps(message, pickle.HIGHEST_PROTOCOL, buffer_callback=staysInside), *large]


def unpack(packed: Packed) -> Any:
    return pickle.loads(packed[0], buffers=packed[1:])


def write(pipe: IO[bytes], packed: Packed, ticket: int | None = None) -> None:
    pickle.dump((ticket, [len(part) for part in packed]), pipe)
    pipe.writelines(packed)
    pipe.flush()


def read(pipe: BufferedIOBase) -> Iterator[tuple[int | None, Packed]]:
    """Tickets and messages, until the other side is gone. None is held here meanwhile: the next may be hours away."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            ticket, sizes = pickle.load(pipe)
            yield ticket, [_readPart(pipe, size) for size in sizes]


def _readPart(pipe: BufferedIOBase, size: int) -> np.ndarray:
    part = np.empty(size, np.uint8)
    if pipe.readinto(part.data) < size:
        raise EOFError
    return part
