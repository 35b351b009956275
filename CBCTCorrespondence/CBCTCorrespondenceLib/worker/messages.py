"""What passes between Slicer and the worker. It goes through pipes, so no copy of a scan is ever on disk."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

UnmeasuredProgress = Callable[[str, None], None]
"""The progress of a job that cannot tell how far it is."""


class WorkerError(RuntimeError):
    """A job failed for a reason other than its input."""


class Started(NamedTuple):
    processId: int


class Step(NamedTuple):
    """The stage that is running, and the share of the job that is done if that is known."""

    stage: str
    done: float | None = None


class Finished(NamedTuple):
    value: Any = None
    error: Exception | None = None
    details: str = ""


def pack(message: object) -> bytes:
    return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)


def write(pipe: IO[bytes], packed: bytes) -> None:
    # Wrapped once more, so that the threads on the pipes move bytes and never import what a message holds.
    pickle.dump(packed, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def read(pipe: IO[bytes]) -> Iterator[bytes]:
    """The packed messages, until the other side is gone."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
