"""The results of superimposing and of measuring change, as plain values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..files.spreadsheet import write_rows
from ..grid import Grid, apply_affine
from .frame import SCANNER_AXES, Frame
from .mesh import Mesh
from .names import Points

SIGNED = "signed_displacement_mm"
DIVERGING_COLORS = np.array([(33, 82, 168), (110, 170, 214), (244, 244, 240), (240, 150, 105), (178, 24, 43)])
"""From the most negative displacement to the most positive."""

RIGID_WITHIN = 0.5
_LEAST_ERROR = 0.04  # Interpolation's share, which no retrial shows. Both are in units of the scale.
_DIRECTED = ("right", "anterior", "superior", "pitch", "roll", "yaw", "centre")

Cell = str | float | None
Row = dict[str, Cell]


@dataclass(frozen=True, eq=False)
class RigidFit:
    """A 4 x 4 matrix from the first scan to the later one, and the evidence for it."""

    matrix: np.ndarray
    retrials: np.ndarray  # The same from halves of the voxels
    points: np.ndarray  # Spread through what was fitted
    correlation: float
    departure_mm: float  # Of the piece that moved the farthest on its own
    share_outside: float
    scale: float

    @property
    def rigid(self) -> bool:
        return self.departure_mm <= RIGID_WITHIN * self.scale

    @property
    def mean_error_mm(self) -> float:
        return float(self.expected_error(self.points).mean())

    def expected_error(self, points: np.ndarray) -> np.ndarray:
        """In mm, at (n, 3) points of the first scan. It grows with the distance from what was fitted."""
        squares = [(apply_affine(retrial - self.matrix, points) ** 2).sum(-1) for retrial in self.retrials]
        return np.sqrt(np.mean(squares, axis=0) + (_LEAST_ERROR * self.scale) ** 2 + (self.departure_mm / 2) ** 2)


@dataclass(frozen=True, eq=False)
class Superimposition:
    """How a later scan lies on one region of the first. `verdict` is "good" or "doubtful", and `reason` says why."""

    region: str
    fit: RigidFit
    reference_grid: Grid
    verdict: str
    reason: str

    @property
    def matrix(self) -> np.ndarray:
        """Takes reference points to target points, in LPS mm."""
        return self.fit.matrix

    def to_transform(self) -> sitk.AffineTransform:
        """The same for ITK. Loaded in Slicer, it moves the target onto the reference."""
        return sitk.AffineTransform(self.matrix[:3, :3].ravel().tolist(), self.matrix[:3, 3].tolist())

    def aligned(self, target: sitk.Image) -> sitk.Image:
        """The target on the reference's grid. What it does not cover gets its darkest value."""
        grid = self.reference_grid
        return sitk.Resample(
            target,
            grid.size.tolist(),
            self.to_transform(),
            sitk.sitkLinear,
            grid.to_world[:3, 3].tolist(),
            grid.spacing.tolist(),
            (grid.to_world[:3, :3] / grid.spacing).ravel().tolist(),
            float(np.nanmin(sitk.GetArrayViewFromImage(target))),
        )

    def summary(self) -> Row:
        fit = self.fit
        return {
            "region": self.region,
            "verdict": self.verdict,
            "expected_error_mm": figure(fit.mean_error_mm),
            "correlation": figure(fit.correlation),
            "share_outside": figure(fit.share_outside),
            "reason": self.reason,
        }


@dataclass(frozen=True)
class Table:
    """Rows with the same keys. Every form of it states its frame and its signs."""

    rows: list[Row]
    frame: str
    signs: str

    def heading(self, key: str) -> str:
        return f"{key} ({SCANNER_AXES})" if self.frame == SCANNER_AXES and key.startswith(_DIRECTED) else key

    def columns(self) -> dict[str, list[Cell]]:
        """By heading, with the frame and the signs in every row: they stay with rows that are sorted or pooled."""
        rows = [row | {"frame": self.frame, "signs": self.signs} for row in self.rows]
        return {self.heading(key): [row[key] for row in rows] for key in (rows[0] if rows else ())}


@dataclass(frozen=True, eq=False)
class Picture:
    jpeg: bytes
    caption: str


@dataclass(frozen=True, eq=False)
class RegionChange:
    """What is seen after superimposing on one region. The surfaces are by segment, in the first scan."""

    superimposition: Superimposition
    surfaces: Mapping[str, Mesh]
    limit_mm: float  # of the colour scale
    overlays: Sequence[Picture]
    renderings: Sequence[Picture]


@dataclass(frozen=True, eq=False)
class Change:
    """`tables` has "landmarks", "segments" and "measurements", where there is something to put in them."""

    regions: Sequence[RegionChange]
    tables: Mapping[str, Table]
    frame: Frame
    first_points: Points
    later_points: Points  # In the later scan's own coordinates
    verdict: str
    reason: str
    notes: Sequence[str]


def figure(value: float | np.floating, digits: int = 3) -> float | None:
    """Rounded for a table; None for NaN."""
    return round(float(value), digits) + 0.0 if math.isfinite(value) else None


def write_columns(columns: Mapping[str, Sequence[Cell]], path: Path) -> None:
    rows = (["" if cell is None else cell for cell in row] for row in zip(*columns.values(), strict=True))
    write_rows(path, [list(columns), *rows])
