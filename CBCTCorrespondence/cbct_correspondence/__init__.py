"""Carry segments and landmarks from one cone-beam CT to another.

Names are imported on first use, so that the shell's help and the Slicer panel need no numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "Correspondence": "correspondence",
    "Forest": "forest",
    "InputError": "errors",
    "NoCommonAnatomyError": "errors",
    "PreparedScan": "scan",
    "Segment": "segments",
    "fuse_points": "fusion",
    "fuse_segments": "fusion",
    "load": "correspondence",
    "match": "pipeline",
    "match_supervoxels": "forest.direct",
    "measure_change": "change.measure",
    "needs_compiling": "warmup",
    "prepare": "pipeline",
    "review_case": "study.review",
    "run_study": "study.running",
    "save_change": "change.output",
    "segments_of": "segments",
    "superimpose": "change.superimposition",
    "train": "forest.training",
    "update": "forest.training",
    "warm_up": "warmup",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
