"""Compiling the kernels before they are needed."""

from dataclasses import replace
from typing import Any

from .morphology import _lowest_nearby
from .supervoxels import _slic


def needs_compiling() -> bool:
    """Whether the first match will have to wait for the compiler."""
    # Every match needs one early and the other late, so a first run that was cut short does not count.
    return not (_is_compiled(_slic) and _is_compiled(_lowest_nearby))


def has_compile_cache() -> bool:
    """Whether compiled code can be kept for the next run."""
    return _slic.stats.cache_path is not None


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
    if kernel.signatures or not has_compile_cache():
        return bool(kernel.signatures)
    # numba has no public way to ask. Its index is empty unless this Python and numba wrote it, from this source.
    processor = kernel.targetctx.codegen().magic_tuple()
    return any(processor in key for key in kernel._cache._cache_file._load_index())
