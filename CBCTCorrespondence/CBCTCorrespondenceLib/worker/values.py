"""The plain values of a transfer. All coordinates are the engine's: LPS mm."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import SimpleITK as sitk
from cbct_correspondence.grid import Grid
from cbct_correspondence.segments import Segment

from .lending import LentScan


@dataclass(frozen=True, eq=False)
class Voxels:
    """A scan, a picture, or a displacement field with its vectors along a fourth axis."""

    array: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, image: sitk.Image) -> Self:
        return cls(sitk.GetArrayFromImage(image), Grid.of(image))


@dataclass(frozen=True, eq=False)
class Source:
    """One reference. Groups and landmark rows are paired by position with those of the other references."""

    scan: LentScan
    guides: list[Segment]
    segmentGroups: list[list[Segment]]
    landmarks: np.ndarray  # (n, 3); NaN where this reference lacks the landmark
    shapes: list[np.ndarray]  # points that only this reference carries, such as a model's


@dataclass(frozen=True, eq=False)
class Request:
    sources: list[Source]
    target: LentScan
    forestPath: str | None
    corrections: dict[int, np.ndarray] = field(default_factory=dict)  # where the user put these landmark rows


@dataclass(frozen=True)
class SegmentFigure:
    name: str
    expectedErrorMm: float | None  # None for an empty segment
    shareOutside: float | None


@dataclass(frozen=True, eq=False)
class PairOutcome:
    """What one reference's correspondence gave."""

    shapes: list[np.ndarray]
    transform: list[np.ndarray | Voxels]  # matrices and fields that take target points to the reference, in turn


@dataclass(frozen=True, eq=False)
class CarriedRows:
    """The landmarks on the target."""

    points: np.ndarray  # NaN where no reference had the landmark
    arrived: np.ndarray  # whether both scans show its place
    expectedErrors: np.ndarray  # NaN where it did not arrive


@dataclass(frozen=True, eq=False)
class Outcome:
    pairs: list[PairOutcome]
    segmentGroups: list[list[Segment]]
    segmentFigures: list[SegmentFigure]
    landmarks: CarriedRows
    verdict: str
    reason: str
    fingerprint: str  # of all that the first reference's correspondence was computed from


@dataclass(frozen=True)
class UnmatchedPlace:
    """A piece of bone or metal that only one of the scans has."""

    onlyInTarget: bool
    volumeMm3: float
    point: list[float]  # in the target


@dataclass(frozen=True, eq=False)
class Pictures:
    referenceSupervoxels: Voxels
    targetSupervoxels: Voxels
    errorMap: Voxels
    noCounterpart: Voxels
    places: list[UnmatchedPlace]
