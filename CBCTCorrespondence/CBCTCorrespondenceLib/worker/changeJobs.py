"""Jobs that superimpose two scans of one patient, and measure change. Coordinates are the engine's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cbct_correspondence as engine
import numpy as np
from cbct_correspondence.change.baseline import Baseline
from cbct_correspondence.change.measurements import Measurement
from cbct_correspondence.change.names import Points, landmarks_of
from cbct_correspondence.change.result import Change, Superimposition
from cbct_correspondence.files.labels import Labels
from cbct_correspondence.progress import Progress
from cbct_correspondence.reference import Reference, read_reference
from cbct_correspondence.segments import Segment

from .lending import LentScan
from .matching import ofEach, prepared


@dataclass(frozen=True, eq=False)
class Visits:
    first: LentScan
    later: LentScan
    region: Segment | str  # or the name of a segment of the first scan, or of the template
    segments: list[Segment]
    points: Points
    laterPoints: Points
    orientation: np.ndarray | None
    measurements: Sequence[Measurement]
    templatePath: str | None
    forestPath: str | None


def superimpose(progress: Progress, visits: Visits) -> Superimposition:
    baseline, later, region = _inputs(progress, visits)
    return baseline.superimposition(later, region, visits.forestPath, progress)


def measure(progress: Progress, visits: Visits) -> Change:
    baseline, later, region = _inputs(progress, visits)
    return baseline.change(
        later,
        [region],
        visits.forestPath,
        later_landmarks=visits.laterPoints,
        orientation=visits.orientation,
        measurements=visits.measurements,
        progress=progress,
    )


def _inputs(progress: Progress, visits: Visits) -> tuple[Baseline, engine.PreparedScan, Segment]:
    progress("Preparing the scans", 0)
    scan, later = ofEach(prepared, visits.first, visits.later)
    first = Reference(scan, Labels(visits.segments), landmarks_of(visits.points), [Path(visits.first.name)])
    template = read_reference(visits.templatePath) if visits.templatePath else None
    baseline = Baseline.of(first, template, visits.forestPath)
    return baseline, later, visits.region if isinstance(visits.region, Segment) else baseline.region(visits.region)
