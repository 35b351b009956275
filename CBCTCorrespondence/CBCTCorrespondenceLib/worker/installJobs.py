"""Jobs that run pip. It runs inside the worker, so that Cancel ends it too; each run needs a fresh worker."""

import io
import json
import runpy
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from .messages import UnmeasuredProgress, WorkerError


def planInstall(progress: UnmeasuredProgress, requirements: Sequence[str]) -> list[str]:
    """The exact versions to add to what this Python has, for the requirements to hold."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        _pipInstall(progress, "--dry-run", "--report", str(report), *requirements)
        planned = json.loads(report.read_text(encoding="utf-8"))["install"]
    return ["{name}=={version}".format_map(package["metadata"]) for package in planned]


def install(progress: UnmeasuredProgress, pinned: Sequence[str], folder: Path) -> None:
    _pipInstall(progress, "--no-deps", "--target", str(folder), *pinned)


class _Transcript(io.StringIO):
    def __init__(self, progress: UnmeasuredProgress) -> None:
        super().__init__()
        self._progress = progress

    def write(self, text: str) -> int:
        if text.strip():
            self._progress(text.strip().splitlines()[0], None)
        return super().write(text)


def _pipInstall(progress: UnmeasuredProgress, *arguments: str) -> None:
    options = "--only-binary=:all: --no-input --disable-pip-version-check --progress-bar=off --retries=2 --no-user"
    sys.argv = ["pip", "install", *options.split(), *arguments]
    problems = io.StringIO()
    try:
        with redirect_stdout(_Transcript(progress)), redirect_stderr(problems):
            runpy.run_module("pip", run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            print(problems.getvalue(), file=sys.stderr)
            raise WorkerError(problems.getvalue().strip().rpartition("\n")[2]) from None
