"""Slicer's end of the worker process, where the engine runs.

In a process of its own the engine cannot freeze Slicer or take it down, can be cancelled at once, and can have packages
that Slicer lacks.
"""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedIOBase
from queue import Empty, SimpleQueue
from time import monotonic
from typing import IO, Any

import slicer

from ..i18n import _
from ..worker import messages
from ..worker.lending import LentScan, lent
from ..worker.messages import Finished, Packed, Question, Started, Step, WorkerError
from .folders import WORKER_ENTRY, packagesFolder
from .stages import translatedStage
from .steps import Steps, T, log

# Slicer holds the GIL while idle, so the threads on the pipes advance only while we wait.
_WAIT_SECONDS = 0.02


@dataclass
class _Call:
    arguments: tuple  # They keep the lent scans alive.
    sent: threading.Event = field(default_factory=threading.Event)
    reply: Finished | None = None


class _Process:
    def __init__(self) -> None:
        python = (hasattr(slicer, "app") and shutil.which("PythonSlicer")) or sys.executable
        self._popen = subprocess.Popen(
            [python, str(WORKER_ENTRY), str(packagesFolder())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self.id: int | None = None  # PythonSlicer is a launcher: the Python that works is its child.
        self.step = Step(_("Starting the engine"))
        self._stopped = False
        self._calls: deque[_Call] = deque()
        self._outbox: SimpleQueue[tuple[Packed, int | None, threading.Event] | None] = SimpleQueue()
        self._inbox: SimpleQueue[Packed | None] = SimpleQueue()
        self._lastWords: deque[str] = deque(maxlen=50)
        self._threads = [
            threading.Thread(target=self._write, args=(self._popen.stdin,), daemon=True),
            threading.Thread(target=self._read, args=(self._popen.stdout,), daemon=True),
            threading.Thread(target=self._overhear, args=(self._popen.stderr,), daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def alive(self) -> bool:
        return not self._stopped and self._popen.poll() is None

    def submit(self, job: Callable[..., Any], arguments: tuple) -> _Call:
        call = _Call(arguments)
        self._outbox.put((messages.pack((job, arguments)), None, call.sent))
        self._calls.append(call)
        return call

    def receive(self, seconds: float = _WAIT_SECONDS) -> None:
        """Take messages for so long, or until a job has ended."""
        end = monotonic() + seconds
        with suppress(Empty):
            while (packed := self._inbox.get(timeout=max(end - monotonic(), 0))) is not None:
                match messages.unpack(packed):
                    case Started(processId):
                        self.id = processId
                    case Step(stage, done):
                        self.step = Step(translatedStage(stage), done)
                    case Question(scan=scan) if self._calls and lent[scan].wasEdited:
                        return self.stop(_("{name} was edited during the run").format(name=lent[scan].name))
                    case Question(ticket, scan, planes) if self._calls:
                        threading.Thread(target=self._answer, args=(ticket, lent[scan], planes), daemon=True).start()
                    case Finished() as reply if self._calls:
                        self._calls.popleft().reply, end = reply, 0
            self._reportDeath()

    def stop(self, reason: str) -> None:
        if self.alive and self.id is None:
            self.receive(0)
        if self.alive and self.id is not None:
            with suppress(OSError):
                os.kill(self.id, signal.SIGTERM)  # On Windows this is TerminateProcess.
        self._outbox.put(None)  # A worker that has not told its id yet ends when its input does.
        self._stopped = True
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(0.5)
        self._popen.kill()
        self._popen.wait()
        while self._calls:
            self._calls.popleft().reply = Finished(error=WorkerError(reason))

    def _reportDeath(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(1)
        self._threads[-1].join(0.2)
        self._stopped = True
        message = _(
            "The worker process ended unexpectedly (exit code {code}): it was killed, ran out of memory or crashed. "
            "If this happens again, close other programs or crop the scans."
        ).format(code=self._popen.returncode)
        if self._lastWords:
            log.warning("The worker's last output:\n%s", "\n".join(self._lastWords))
            message += " " + _("Its last output: {line}").format(line=self._lastWords[-1])
        self.stop(message)

    def _answer(self, ticket: int, scan: LentScan, planes: slice | None) -> None:
        self._outbox.put((messages.pack(scan.answer(planes)), ticket, threading.Event()))

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while item := self._outbox.get():
                messages.write(pipe, *item[:2])
                item[2].set()
                del item

    def _read(self, pipe: BufferedIOBase) -> None:
        try:
            for _ticket, packed in messages.read(pipe):
                self._inbox.put(packed)
        finally:
            self._inbox.put(None)
            pipe.close()

    def _overhear(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                if line.strip():
                    self._lastWords.append(line.decode(errors="replace").rstrip())


class Worker:
    """Runs the jobs of the `worker` package, starting a process whenever there is none."""

    def __init__(self) -> None:
        self._process: _Process | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.alive

    @property
    def processId(self) -> int | None:
        return self._process.id if self._process and self.running else None

    def run(self, job: Callable[..., T], *arguments: Any) -> Steps[T]:
        """The job's result. Closing these steps early ends the process."""
        process = self._started()
        call = process.submit(job, arguments)
        try:
            while call.reply is None:
                yield process.step
                process.receive()
        finally:
            if call.reply is None:
                process.stop(_("Another operation was cancelled, which stopped this one too."))
        process.step = Step(_("Working"))
        if call.reply.details:
            log.warning(call.reply.details)
        if call.reply.error:
            raise call.reply.error
        return call.reply.value

    def post(self, job: Callable[..., Any]) -> None:
        """Have a job run without waiting for it."""
        self._started().submit(job, ()).sent.wait(0.1)

    def stop(self) -> None:
        if self._process:
            self._process.stop(_("The worker process was stopped."))
            self._process = None

    def _started(self) -> _Process:
        if self._process is None or not self._process.alive:
            self.stop()
            self._process = _Process()
        return self._process


worker = Worker()
"""Shared by the panel and by scripts, so that each finds it warm."""

atexit.register(worker.stop)
