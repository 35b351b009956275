"""What the subcommands show while they work."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

from ..progress import Progress

_COMPILING_ONCE = "Compiling for this computer. This happens once, and takes about half a minute."
_COMPILING_EACH_TIME = (
    "Compiling, which takes about half a minute. To do it only once, set NUMBA_CACHE_DIR to a folder of your own."
)


@contextmanager
def progress_bar(announce_compiling: bool = False) -> Iterator[Progress]:
    """A bar on standard error that is wiped when the block ends. Logs and pipes get none.

    The first run's compiling is announced once the job gets past zero, which is when its inputs have been accepted.
    """
    from tqdm import tqdm

    layout = "{percentage:3.0f}% |{bar:30}| {elapsed} {desc}"
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None) as bar:

        def show(stage: str, done: float) -> None:
            nonlocal announce_compiling
            if announce_compiling and done > 0:
                from ..warmup import has_compile_cache, needs_compiling

                announce_compiling = False
                if needs_compiling():
                    bar.write(_COMPILING_ONCE if has_compile_cache() else _COMPILING_EACH_TIME)
                    sys.stdout.flush()
            bar.n = min(done, 1.0)
            bar.set_description_str(stage)

        yield show


@contextmanager
def native_messages_hidden() -> Iterator[None]:
    """Keep ITK's libraries from writing to standard error: they add many lines to our one, and may quote headers."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # The console may lack a name's characters.
    original = sys.__stderr__
    if original is None or sys.stderr is not original:
        yield
        return
    with (
        open(os.dup(2), "w", buffering=1, encoding=original.encoding, errors="backslashreplace") as terminal,
        open(os.devnull, "w") as nowhere,
        redirect_stderr(terminal),
    ):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), 2)
