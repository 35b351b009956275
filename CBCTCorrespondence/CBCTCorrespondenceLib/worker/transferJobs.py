"""Jobs that carry things from references to a target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cbct_correspondence as engine  # Its names are looked up late: Slicer imports this file, and has no numba.
import numpy as np
from cbct_correspondence.carried_landmarks import carry_landmarks
from cbct_correspondence.files.landmarks import Landmarks
from cbct_correspondence.grid import affine
from cbct_correspondence.progress import Progress
from cbct_correspondence.report import build_report
from cbct_correspondence.segments import Segment

from .matching import Pair
from .memory import remembered
from .messages import UnmeasuredProgress
from .unmatched import placesIn
from .values import CarriedRows, Outcome, PairOutcome, Pictures, Request, SegmentFigure, Source, Voxels

_MATCHING_SHARE = 0.85
_warm = False


def compileIfNeeded(progress: UnmeasuredProgress) -> None:
    if engine.needs_compiling():
        progress("Compiling the engine, only this once", None)
        warmUp(progress)


def warmUp(progress: UnmeasuredProgress) -> None:
    global _warm
    if not _warm:
        engine.warm_up()
        _warm = True


def carry(progress: Progress, request: Request) -> Outcome:
    sources = request.sources
    matched = [Pair(source.scan, request.target, source.guides, request.forestPath) for source in sources]
    found = []
    for index, source in enumerate(sources):

        def partOfProgress(stage: str, done: float, index: int = index) -> None:
            progress(stage, _MATCHING_SHARE * (index + done) / len(sources))

        found.append(_corrected(matched[index], request, source, partOfProgress))

    def pairOutcome(pair: Pair, correspondence: engine.Correspondence, source: Source) -> PairOutcome:
        export = partial(_transformParts, correspondence)
        transform = export() if request.corrections else remembered(f"transform of {pair.key}", export)
        return PairOutcome([correspondence.transfer_points(points) for points in source.shapes], transform)

    progress("Carrying labels and landmarks", _MATCHING_SHARE)
    (groups, figures), landmarks, *pairs = _together(
        partial(_carryGroups, found, sources),
        partial(_carryLandmarks, found, request),
        *(partial(pairOutcome, *each) for each in zip(matched, found, sources, strict=True)),
    )
    overall = build_report(found, [[] for _source in sources], [], None)
    return Outcome(pairs, groups, figures, landmarks, overall["verdict"], overall["reason"], matched[0].key)


def draw(progress: Progress, request: Request, fingerprint: str) -> Pictures | None:
    """Pictures of the first reference's correspondence, or None if it is no longer the one with this fingerprint."""
    source = request.sources[0]
    pair = Pair(source.scan, request.target, source.guides, request.forestPath)
    if pair.key != fingerprint:
        return None
    correspondence = _corrected(pair, request, source, progress)
    progress("Drawing the overlays", 0.9)
    supervoxels, *maps = _together(
        correspondence.supervoxel_pictures, correspondence.error_map, correspondence.no_counterpart
    )
    first, second, errors, unmatched = map(Voxels.of, [*supervoxels, *maps])
    return Pictures(first, second, errors, unmatched, placesIn(unmatched))


def _corrected(pair: Pair, request: Request, source: Source, progress: Progress) -> engine.Correspondence:
    correspondence = pair.correspondence(progress)
    rows = [row for row in request.corrections if np.isfinite(source.landmarks[row]).all()]
    if not rows:
        return correspondence
    return correspondence.corrected(source.landmarks[rows], np.array([request.corrections[row] for row in rows]))


def _together(*jobs: Callable[[], Any]) -> list[Any]:
    from cbct_correspondence.compute import together  # It needs numba.

    return together(*jobs)


def _carryGroups(
    found: list[engine.Correspondence], sources: Sequence[Source]
) -> tuple[list[list[Segment]], list[SegmentFigure]]:
    groups, figures = [], []
    for group in zip(*(source.segmentGroups for source in sources), strict=True):
        groups.append(_carrySegments(found, group))
        figures += [
            SegmentFigure(entry["name"], entry["expected_error_mm"], entry["share_outside"])
            for entry in build_report(found, group, groups[-1], None)["segments"]
        ]
    return groups, figures


def _carrySegments(found: list[engine.Correspondence], group: Sequence[list[Segment]]) -> list[Segment]:
    having = [(correspondence, segments) for correspondence, segments in zip(found, group, strict=True) if segments]
    if len(having) > 1:
        return engine.fuse_segments(*map(list, zip(*having, strict=True)))
    return having[0][0].transfer_segments(having[0][1]) if having else []


def _carryLandmarks(found: list[engine.Correspondence], request: Request) -> CarriedRows:
    """By the shell's own routine, with the row numbers for labels."""
    arrays = [source.landmarks for source in request.sources]
    points, errors = np.full(arrays[0].shape, np.nan), np.full(len(arrays[0]), np.nan)
    placed = [np.isfinite(array).all(axis=1) for array in arrays]
    if np.any(placed):
        sets = [
            Landmarks.of({str(row): array[row] for row in np.flatnonzero(known)}) if known.any() else None
            for array, known in zip(arrays, placed, strict=True)
        ]
        carried = carry_landmarks(found, sets)
        rows = [int(label) for label in carried.landmarks.labels]
        points[rows], errors[rows] = carried.landmarks.positions, carried.expected_errors
    for row, point in request.corrections.items():
        points[row] = point
    arrived = np.isfinite(points).all(axis=1)
    for correspondence, array in zip(found, arrays, strict=True):  # A missing point still needs a position in MRML.
        lost = np.isnan(points[:, 0])
        points[lost] = correspondence.transfer_points(array[lost])
    return CarriedRows(points, arrived, errors)


def _transformParts(correspondence: engine.Correspondence) -> list[np.ndarray | Voxels]:
    composite = correspondence.to_transform()
    parts: list[np.ndarray | Voxels] = []
    for index in reversed(range(composite.GetNumberOfTransforms())):  # ITK applies the last one first.
        part = composite.GetNthTransform(index).Downcast()
        if part.IsLinear():
            origin = np.array(part.TransformPoint((0.0, 0.0, 0.0)))
            parts.append(affine(np.transpose([part.TransformPoint(axis) - origin for axis in np.eye(3)]), origin))
        else:
            parts.append(Voxels.of(part.GetDisplacementField()))
    return parts
