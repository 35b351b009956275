"""Aligning a later scan rigidly on a stable region of the first one."""

import os

import numpy as np
import SimpleITK as sitk

from ..compute import in_parallel
from ..errors import InputError
from ..files.faults import naming
from ..forest import Forest
from ..grid import Grid
from ..pipeline import match, prepare
from ..progress import Progress, silent
from ..scan import PreparedScan
from ..segments import Segment, check_segments_lie_on, segments_of
from .result import Superimposition
from .rigid import MatchedPair, fit_rigid

Scan = sitk.Image | PreparedScan
ForestSource = Forest | str | os.PathLike[str] | None

_SAME_BONE = 0.6  # correlation
_LARGEST_ERROR = 0.5  # in units of the scale
_MOST_OUTSIDE = 0.6


def superimpose(
    reference: Scan,
    target: Scan,
    region: sitk.Image | Segment,
    forest: ForestSource = None,
    *,
    progress: Progress = silent,
) -> Superimposition:
    """Find the rigid motion of the bone in a region, by its voxels. The scans need no prior alignment.

    Parameters
    ----------
    reference, target
        The first and the later scan of one patient, or what `prepare` made of them.
    region
        A mask or a segment in the reference, on any grid.

    Raises
    ------
    InputError
        If an input cannot be used, or if the two scans do not both show bone in the region.
    """
    first, later = prepared(reference, target)
    region = as_region(region, first.grid)
    pair = MatchedPair(first, later, match(first, later, forest, labels=[region], progress=progress))
    progress("Superimposing", 0.95)
    return superimposed(pair, region)


def superimposed(pair: MatchedPair, region: Segment) -> Superimposition:
    """For scans that were matched with the region among their labels."""
    fit = fit_rigid(pair, region, bone_only=True)
    if fit is None:
        raise InputError(f"the region {region.name!r} holds too little bone that both scans show")
    doubts = [
        (fit.correlation < _SAME_BONE, "looks different in the two scans: was it cut, or is this another patient?"),
        (not fit.rigid, f"did not move as one: a part of it departs by {fit.departure_mm:.1f} mm."),
        (fit.share_outside > _MOST_OUTSIDE, f"lies outside the later scan by {fit.share_outside:.0%}."),
        (fit.mean_error_mm > _LARGEST_ERROR * pair.scale, "is too small or too plain to fix the alignment."),
    ]
    doubt = next((text for applies, text in doubts if applies), None)
    reason = f"The region “{region.name}” {doubt or 'moved as one, and its voxels agree.'}"
    return Superimposition(region.name, fit, pair.first.grid, "doubtful" if doubt else "good", reason)


def prepared(*scans: Scan) -> list[PreparedScan]:
    return in_parallel(lambda scan: scan if isinstance(scan, PreparedScan) else prepare(scan), scans)


def as_region(region: sitk.Image | Segment, scan: Grid) -> Segment:
    if not isinstance(region, Segment):
        segments = segments_of(region)
        if len(segments) != 1:
            raise InputError(f"the region's mask has {len(segments)} values besides zero; it must have one")
        region = Segment(segments[0].mask, segments[0].grid, "mask")
    if not np.any(region.mask):
        raise InputError(f"the region {region.name!r} is empty in the first scan")
    with naming(f"the region {region.name!r}"):
        check_segments_lie_on([region], scan)
    return region
