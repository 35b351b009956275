"""Compiling the kernels before they are needed."""

from pathlib import Path

from .supervoxels import _slic


def needs_compiling() -> bool:
    """Whether the first match will have to wait for the compiler."""
    return not (_slic.signatures or any(Path(_slic.stats.cache_path).glob("carrying._fill-*.nbi")))


def warm_up() -> None:
    """Compile, or load from numba's cache, all that a transfer uses."""
    from .pipeline import match
    from .synthetic import synthetic_pair

    reference, target = synthetic_pair(spacing=4.0)
    match(reference.image, target.image, labels=reference.labels).transfer_labels(reference.labels)
