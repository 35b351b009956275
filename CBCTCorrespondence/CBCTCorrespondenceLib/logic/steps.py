"""Long operations are generators that yield their progress every few milliseconds and return their result.

The panel advances one from a timer, a script runs it with `finish`, and closing it cancels it.
"""

import logging
from collections.abc import Generator
from contextlib import closing
from typing import TypeVar

from ..worker.messages import Step

T = TypeVar("T")
Steps = Generator[Step, None, T]

log = logging.getLogger("CBCTCorrespondence")


def finish(steps: Steps[T]) -> T:
    """Block until the operation is done, logging its stages."""
    stage = None
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as ending:
                return ending.value
            if step.stage != stage:
                stage = step.stage
                log.debug(stage)
