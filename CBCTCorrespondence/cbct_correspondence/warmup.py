"""Compiling the kernels before they are needed."""

from dataclasses import replace
from typing import Any

from .confidence import _looseness
from .supervoxels import _slic


def needs_compiling() -> bool:
    """Whether the first match will have to wait for the compiler."""
    # Every match needs one early and the other last, so a first run that was cut short does not count.
    return not (_is_compiled(_slic) and _is_compiled(_looseness))


def warm_up() -> None:
    """Compile, or load from numba's cache, all that a transfer uses."""
    from .pipeline import match
    from .synthetic import synthetic_pair

    reference, target = synthetic_pair(spacing=4.0)
    found = match(reference.image, target.image, labels=reference.labels)
    for alike in (True, False):  # Segments travel in one way on one patient, and in another between two.
        replace(found, confidence=replace(found.confidence, alike=alike)).transfer_labels(reference.labels)
    found.error_map()


def _is_compiled(kernel: Any) -> bool:
    # numba has no public way to ask. Its index is empty unless this Python and numba wrote it, from this source.
    processor = kernel.targetctx.codegen().magic_tuple()
    return bool(kernel.signatures) or any(processor in key for key in kernel._cache._cache_file._load_index())
