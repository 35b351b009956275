"""From two scans of one patient to the tables, surfaces and pictures of what changed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..compute import in_parallel, together
from ..errors import InputError
from ..pipeline import match
from ..progress import Progress, silent
from ..segments import Segment, as_segments
from . import tables
from .following import follow_points
from .frame import Frame, Orientation, frame_of
from .measurements import Measurement, with_standard
from .names import Points, distinct, listed
from .pictures import colour_limit, overlays, renderings
from .result import Change, RegionChange, Row, Superimposition, Table
from .rigid import MatchedPair
from .superimposition import ForestSource, Scan, as_region, prepared, superimpose, superimposed
from .surfaces import SegmentChange, follow_segment

_UNORIENTED = (
    "Directions are the scanner's axes, not anatomical ones. To orient the first scan, give it three of the landmarks "
    "Po_R, Po_L, Or_R and Or_L, with N and S or Ba, or give an orientation transform."
)


def measure_change(
    first: Scan,
    later: Scan,
    regions: sitk.Image | Segment | Sequence[Segment],
    forest: ForestSource = None,
    *,
    labels: sitk.Image | Sequence[Segment] = (),
    landmarks: Mapping[str, ArrayLike] | None = None,
    later_landmarks: Mapping[str, ArrayLike] | None = None,
    orientation: Orientation = None,
    measurements: Sequence[Measurement] = (),
    from_template: Collection[str] = (),
    progress: Progress = silent,
) -> Change:
    """Superimpose on each region, and measure how the first scan's landmarks and segments moved.

    Parameters
    ----------
    first, later
        Two scans of one patient, or what `prepare` made of them. They need no prior alignment.
    regions
        A stable region of the first scan, or several.
    labels, landmarks
        The first scan's label image or segments, and its LPS points by name.
    later_landmarks
        The user's own points in the later scan. They replace the transferred ones of the same name.
    orientation
        The user's transform, or `PlaneLandmarks`. By default the usual landmarks orient the first scan, if it has them.
    measurements
        To be taken besides SNA, SNB and ANB.
    from_template
        The names of the landmarks that a template placed, for the table to say so.
    """
    points, own = _points(landmarks), _points(later_landmarks)
    segments = _named_apart(as_segments(labels))
    if not points and not segments:
        raise InputError("there is nothing to measure: give labels or landmarks of the first scan")
    frame, measurements = frame_of(points, orientation), with_standard(measurements)
    progress("Preparing the scans", 0.0)
    first, later = prepared(first, later)
    stable = regions if isinstance(regions, Sequence) and not isinstance(regions, str) else [regions]
    if not stable:
        raise InputError("name a stable region to superimpose on")
    areas = _named_apart([as_region(region, first.grid) for region in stable])

    progress("Matching the scans", 0.15)
    pair = MatchedPair(first, later, match(first, later, forest, labels=segments))
    followed, unpaired = follow_points(pair, points, own, from_template)
    with_midpoints = followed.with_midpoints(measurements)
    progress("Following the segments", 0.3)
    changes = in_parallel(partial(follow_segment, pair), [segment for segment in segments if segment.mask.any()])

    rows: dict[str, list[Row]] = {name: [] for name in tables.SIGNS}
    seen = []
    for done, area in enumerate(areas):
        progress("Superimposing", 0.6 + 0.4 * done / len(areas))
        is_labelled = any(area.mask is segment.mask for segment in segments)
        on = superimposed(pair, area) if is_labelled else superimpose(first, later, area, forest)
        rows["landmarks"] += tables.landmark_rows(with_midpoints, on, frame)
        rows["segments"] += tables.segment_rows(changes, on, frame)
        rows["measurements"] += tables.measurement_rows(measurements, with_midpoints, on, frame) if points else []
        seen.append(_seen_on(on, area, pair, changes, frame))

    doubts = [region.superimposition.reason for region in seen if region.superimposition.verdict != "good"]
    doubts += [pair.correspondence.reason] * (pair.correspondence.verdict != "good")
    empty = [segment.name for segment in segments if not segment.mask.any()]
    notes = [
        *([] if frame.oriented else [_UNORIENTED]),
        *([f"Not used, as the first scan has no landmark of that name: {listed(unpaired)}."] if unpaired else []),
        *([f"Not measured, as they are empty in the first scan: {listed(empty)}."] if empty else []),
    ]
    return Change(
        seen,
        {name: Table(found, frame.name, tables.SIGNS[name]) for name, found in rows.items() if found},
        frame,
        points,
        dict(zip(followed.names, followed.later, strict=True)),
        "doubtful" if doubts else "good",
        " ".join(doubts) or "The scans match, and the voxels agree after each superimposition.",
        notes,
    )


def _seen_on(
    on: Superimposition, area: Segment, pair: MatchedPair, changes: Sequence[SegmentChange], frame: Frame
) -> RegionChange:
    surfaces = {change.segment.name: change.surface(np.linalg.inv(on.matrix), frame) for change in changes}
    limit = colour_limit(list(surfaces.values()), pair.scale)
    slices, rendered = together(
        partial(overlays, pair, on, area, frame), partial(renderings, list(surfaces.values()), frame, limit)
    )
    return RegionChange(on, surfaces, limit, slices, rendered)


def _named_apart(segments: Sequence[Segment]) -> list[Segment]:
    names = distinct(segment.name or str(segment.value) for segment in segments)
    return [replace(segment, name=name) for segment, name in zip(segments, names, strict=True)]


def _points(given: Mapping[str, ArrayLike] | None) -> Points:
    points = {name: np.asarray(point, float) for name, point in (given or {}).items()}
    if misshapen := [name for name, point in points.items() if point.shape != (3,)]:
        raise InputError(f"each landmark needs three coordinates, unlike {listed(misshapen)}")
    return points
