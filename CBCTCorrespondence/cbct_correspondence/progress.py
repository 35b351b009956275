"""How long jobs report on themselves."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the stage that starts and the share of the job that is done. It may raise to cancel."""


def silent(stage: str, done: float) -> None:
    """Report nothing."""
