"""The worker's loop: one job at a time, in the order asked."""

import os
import threading
import traceback
from concurrent.futures import Future
from io import BufferedIOBase
from itertools import count
from queue import SimpleQueue
from typing import IO

from cbct_correspondence.errors import InputError
from cbct_correspondence.progress import Progress

from . import messages
from .messages import Finished, Packed, Question, Started, Step, WorkerError

_replies: IO[bytes]
_sending = threading.Lock()
_tickets = count()
_awaited: dict[int, Future[Packed]] = {}


def serve() -> None:
    global _replies
    # The pipes get descriptors of their own: what a library prints or reads must not touch them.
    requests, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    jobs: SimpleQueue[Packed] = SimpleQueue()
    _send(Started(os.getpid()))
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()
    while True:
        _send(_run(jobs.get(), lambda stage, done: _send(Step(stage, done))))


def ask(scan: int, planes: slice | None) -> Future[Packed]:
    """Put a `Question` to Slicer, from any thread of a job."""
    ticket = next(_tickets)
    answer = _awaited[ticket] = Future()
    _send(Question(ticket, scan, planes))
    return answer


def _send(message: object) -> None:
    with _sending:
        messages.write(_replies, messages.pack(message))


def _listen(requests: BufferedIOBase, jobs: SimpleQueue[Packed]) -> None:
    try:
        for ticket, packed in messages.read(requests):
            if ticket is None:
                jobs.put(packed)
            else:
                _awaited.pop(ticket).set_result(packed)
            del packed  # It may hold voxels.
    except MemoryError:
        traceback.print_exc()
    finally:
        os._exit(0)  # Slicer has quit or crashed; do not finish a job for nobody.


def _run(packed: Packed, progress: Progress) -> Finished:
    try:
        job, arguments = messages.unpack(packed)
        return Finished(job(progress, *arguments))
    except (InputError, WorkerError) as error:
        return Finished(error=error)
    except MemoryError:
        return Finished(error=WorkerError("Out of memory. Close other programs, or crop the scans."))
    except Exception as error:
        return Finished(error=WorkerError(f"{type(error).__name__}: {error}"), details=traceback.format_exc())
