"""The Slicer side of CBCT Correspondence.

`worker` runs in a process of its own and never imports slicer. `logic` turns MRML nodes into plain values and back, and
never imports qt. `panel` holds the widgets, and computes nothing.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {"CBCTCorrespondenceLogic": "logic.facade", "Reference": "logic.reference"}


def __getattr__(name: str) -> Any:
    # Lazy, so that the worker can import its part without slicer, and Slicer starts without SimpleITK.
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
