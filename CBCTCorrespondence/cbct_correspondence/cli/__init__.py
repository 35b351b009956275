"""The shell command. Each subcommand is a file with `add_arguments(parser)` and `run(arguments)`.

`run` returns the exit status, or None for success. It imports the engine itself, so that help appears at once.
"""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..errors import InputError
from .terminal import native_messages_hidden

PROGRAM = "cbct-correspondence"
COMMANDS = {
    "transfer": "carry labels and landmarks from a reference scan to a target scan",
    "template": "save a scan with its labels and landmarks as a reference to use again",
    "superimpose": "align a later scan rigidly on a stable region of the first one",
    "change": "measure what moved between two scans of one patient",
    "batch": "run transfers, or measure change, for a whole study",
    "review": "accept, correct or exclude one case of a study",
    "train": "grow a forest from your own scans, with no labels",
    "update": "teach an oblique forest more scans",
    "supervoxels": "match supervoxels by a forest alone, as the papers do",
    "demo": "run a transfer between two synthetic heads, and score it",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. A failure is one line on standard error and a status other than zero."""
    atexit.register(gc.freeze)  # Spares Python a last search through all of numba's objects, a fifth of a second.
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parser(words[0] if words else "").parse_args(words)
        with native_messages_hidden():
            return arguments.run(arguments) or 0
    except (InputError, OSError) as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("there is not enough memory for this job", 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Carry segments and landmarks from one cone-beam CT to another.",
        epilog="Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            module = import_module(f".{name}", __package__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _fail(message: str, status: int) -> int:
    print(f"{PROGRAM}: {' '.join(message.splitlines())}", file=sys.stderr)
    return status
