"""Making two scans equally sharp. Bone looks thicker in the softer one, and a field would take that for growth."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .reference import Region

_STRONG_EDGE = 0.4  # In contrast
_FEWEST_EDGES = 50
_SOFTNESS_PER_VARIANCE = 3.5  # Measured by blurring a scan
_LEAST_BLUR, _MOST_BLUR = 0.45, 1.5  # In working voxels


def equally_sharp(
    reference: Region, segments: Sequence[Region], target: Region
) -> tuple[Region, Sequence[Region], Region]:
    """The same regions, with the finest level of a clearly sharper scan blurred."""
    excess = _softness(target) - _softness(reference)
    blur = min(np.sqrt(abs(excess) / _SOFTNESS_PER_VARIANCE), _MOST_BLUR)
    if not blur > _LEAST_BLUR:
        return reference, segments, target
    pyramid = (reference if excess > 0 else target).pyramid
    pyramid = replace(pyramid, levels=pyramid.levels | {1: pyramid[1].blurred(blur * pyramid.scale)})
    if excess < 0:
        return reference, segments, Region(pyramid)
    return Region(pyramid), [Region(pyramid, segment.territory) for segment in segments], target


def _softness(scan: Region) -> float:
    """How weakly the strong edges hold a patch. NaN if there are too few."""
    patches = scan.patches(1, 3)
    holds = np.einsum("nii->n", patches.stiffness)[patches.contrast > _STRONG_EDGE]
    return float(1 / np.median(holds)) if len(holds) >= _FEWEST_EDGES else np.nan
