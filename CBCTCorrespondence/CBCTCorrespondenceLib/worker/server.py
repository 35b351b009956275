"""The worker's loop: one job at a time, in the order asked."""

import os
import threading
import traceback
from io import BufferedIOBase
from queue import SimpleQueue

from cbct_correspondence.errors import InputError
from cbct_correspondence.progress import Progress

from . import messages
from .messages import Finished, Packed, Started, Step, WorkerError


def serve() -> None:
    # The pipes get descriptors of their own: what a library prints or reads must not touch them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(message: object) -> None:
        messages.write(replies, messages.pack(message))

    jobs: SimpleQueue[Packed] = SimpleQueue()
    send(Started(os.getpid()))
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()
    while True:
        send(_run(jobs.get(), lambda stage, done: send(Step(stage, done))))


def _listen(requests: BufferedIOBase, jobs: SimpleQueue[Packed]) -> None:
    try:
        for packed in messages.read(requests):
            jobs.put(packed)
            del packed  # It may hold scans.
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
