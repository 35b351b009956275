"""Making two scans equally sharp. Bone looks thicker in the softer one, and a field would take that for growth."""

from collections.abc import Sequence

import numpy as np

from .reference import Region

_STRONG_EDGE = 0.4  # In contrast
_FEWEST_EDGES = 50
_SOFTNESS_PER_VARIANCE = 3.5  # Measured by blurring a scan
_VARIANCE_STEP = 0.2  # In squared working voxels. With few steps, a prepared scan can keep its patches for each.
_MOST_STEPS = 11


def equally_sharp(
    reference: Region, segments: Sequence[Region], target: Region
) -> tuple[Region, Sequence[Region], Region]:
    """The same regions, with the finest level of a clearly sharper scan blurred."""
    excess = _softness(target) - _softness(reference)
    steps = min(abs(excess) / _SOFTNESS_PER_VARIANCE / _VARIANCE_STEP, _MOST_STEPS)
    if not steps > 1:
        return reference, segments, target
    blur = np.sqrt(round(steps) * _VARIANCE_STEP)
    if excess < 0:
        return reference, segments, target.blurred(blur)
    return reference.blurred(blur), [segment.blurred(blur) for segment in segments], target


def _softness(scan: Region) -> float:
    """How weakly the strong edges hold a patch. NaN if there are too few."""
    patches = scan.patches(1, 3)
    holds = np.einsum("nii->n", patches.stiffness)[patches.contrast > _STRONG_EDGE]
    return float(1 / np.median(holds)) if len(holds) >= _FEWEST_EDGES else np.nan
