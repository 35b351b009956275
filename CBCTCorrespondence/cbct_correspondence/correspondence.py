"""The result of matching two scans."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from .calibration import BONE_THRESHOLD
from .carrying import Route, carry, kept_apart, sample_points
from .compute import in_parallel
from .confidence import Confidence
from .constraints import constrained
from .errors import InputError
from .grid import Grid, apply_affine
from .mapping import Mapping
from .matching import SupervoxelMatches
from .outlines import Greys, fitted_outline, unmatched
from .poses import turn_of
from .segments import Segment, check_segments_lie_on, paint, segments_of
from .storage import read_record, write_record
from .vagueness import vagueness
from .volume import lattice_over

_EXPORT_SPACING = 2.0


@dataclass(frozen=True)
class SegmentAssessment:
    """How far a carried segment is expected to be off on average, and how much of it lies outside the target."""

    expected_error_mm: float
    share_outside: float


@dataclass(frozen=True, eq=False)
class Correspondence:
    """Where each point of a reference scan lies in a target scan. It never changes: `corrected` gives another one.

    Get one from `match` or `Correspondence.load`. Points are LPS mm.
    """

    reference_grid: Grid
    target_grid: Grid
    mapping: Mapping
    confidence: Confidence
    matches: SupervoxelMatches
    reference_greys: Greys
    target_greys: Greys
    inverted: bool = False  # Whether mapping, confidence and matches run from the target to the reference.

    @property
    def verdict(self) -> str:
        """`"good"` or `"doubtful"`."""
        return "good" if self.confidence.good else "doubtful"

    @property
    def reason(self) -> str:
        """One sentence on the verdict."""
        return self.confidence.reason

    def transfer_points(self, points: ArrayLike) -> np.ndarray:
        """Where points of shape (..., 3) lie in the target, even if that is beyond its edge. NaN stays NaN."""
        flat = _checked(points)
        placed = slice(None) if np.isfinite(flat).all() else np.isfinite(flat).all(1)
        found = np.full_like(flat, np.nan)
        found[placed] = self.mapping.backward(flat[placed])[0] if self.inverted else self.mapping.forward(flat[placed])
        return found.reshape(np.shape(points))

    def transfer_segments(self, segments: Sequence[Segment]) -> list[Segment]:
        """The segments on crops of the target's grid, in the same order. One that misses the target is empty."""
        check_segments_lie_on(segments, self.reference_grid)

        def carried(segment: Segment) -> Segment:
            route, fitted = self.route(segment), None
            # On one patient the user's own outline is already right, and a new one would pass for change.
            if not self.confidence.alike:
                fitted = fitted_outline(segment, route, self.reference_greys, self.target_greys, self.target_grid)
            mask, grid = fitted or carry(segment, route, self.target_grid)
            return replace(segment, mask=mask, grid=grid)

        return kept_apart(segments, in_parallel(carried, segments), self.target_grid)

    def transfer_labels(self, labels: sitk.Image) -> sitk.Image:
        """A label image of the reference, on the target's grid."""
        segments = segments_of(labels)
        dtype = sitk.GetArrayViewFromImage(labels).dtype
        return self.target_grid.image(paint(self.transfer_segments(segments), self.target_grid, dtype))

    def expected_error(self, points: ArrayLike) -> np.ndarray:
        """For reference points of shape (..., 3), the distance in mm by which `transfer_points` is expected to miss."""
        flat = _checked(points)
        arrivals = self.transfer_points(flat)
        here, there = (arrivals, flat) if self.inverted else (flat, arrivals)
        greys = (self.reference_greys, self.target_greys)[:: -1 if self.inverted else 1]
        ours, theirs = in_parallel(lambda scan: scan.volume, greys)
        placed, turn = np.nan_to_num(here), turn_of(self.mapping.shared.matrix)
        vague = vagueness(ours, placed, theirs, np.nan_to_num(there), turn)
        errors = np.hypot(self.confidence.at(here, vague), self.mapping.ambiguity(placed))
        return errors.reshape(np.shape(points)[:-1]) if len(flat) else errors

    def error_map(self) -> sitk.Image:
        """The expected error in mm, on a coarse grid over the target."""
        grid = lattice_over(self.target_grid, self.confidence.errors.grid.spacing.min())
        return grid.image(self.inverse().expected_error(grid.points()).astype(np.float32))

    def no_counterpart(self) -> sitk.Image:
        """Labels over the target: 1 on bone or metal that the reference lacks, 2 where only the reference has some."""
        route = Route(self.transfer_points, self.inverse().transfer_points, 2 * self.mapping.scale)
        return self.target_greys.grid.image(unmatched(route, self.reference_greys, self.target_greys))

    def assess_segment(self, segment: Segment) -> SegmentAssessment:
        """Figures for a segment of the reference; zeros for an empty one."""
        points = sample_points(segment)
        if not len(points):
            return SegmentAssessment(0.0, 0.0)
        arrivals = self.transfer_points(points)
        inside = self.target_grid.contains(arrivals) & np.isfinite(self.target_greys.at(arrivals))
        errors = self.expected_error(points[inside] if inside.any() else points)
        return SegmentAssessment(float(errors.mean()), float(1 - inside.mean()))

    def inverse(self) -> Self:
        """The same correspondence, from the target to the reference."""
        grids, greys = (self.target_grid, self.reference_grid), (self.target_greys, self.reference_greys)
        return type(self)(*grids, self.mapping, self.confidence, self.matches, *greys, not self.inverted)

    def corrected(self, reference_points: ArrayLike, target_points: ArrayLike) -> Self:
        """A correspondence that takes these points exactly there, and their surroundings along with them."""
        here, there = _checked(reference_points), _checked(target_points)
        if here.shape != there.shape or not np.isfinite([here, there]).all():
            raise InputError("each corrected landmark needs one position in the reference and one in the target")
        if self.inverted:
            here, there = there, here
        mapping, confidence = constrained(self.mapping, self.confidence, here, there)
        return replace(self, mapping=mapping, confidence=confidence)

    def supervoxel_pictures(self) -> tuple[sitk.Image, sitk.Image]:
        """Label images over reference and target, in which matching supervoxels of bone share a value."""
        first, second = self.matches.pictures()
        return (second, first) if self.inverted else (first, second)

    def to_transform(self) -> sitk.CompositeTransform:
        """Takes target points to reference points, as ITK resamples; in Slicer it moves the reference onto the target.

        It is one field, so it blurs the step between segments that slide or part.
        """
        matrix = self.mapping.shared.matrix if self.inverted else np.linalg.inv(self.mapping.shared.matrix)
        grid = lattice_over(self.target_grid, _EXPORT_SPACING * self.mapping.scale, border=2)
        nodes = grid.points()
        origins = apply_affine(np.linalg.inv(matrix), self.inverse().transfer_points(nodes))
        linear = sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
        return sitk.CompositeTransform([linear, sitk.DisplacementFieldTransform(grid.image(origins - nodes))])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one `.npz` file."""
        write_record(path, "correspondence", self)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return read_record(path, "correspondence", cls)

    def route(self, segment: Segment) -> Route:
        """How a segment travels: by its own motion if it has one, even where it touches another."""
        mapping, points = self.mapping, sample_points(segment, 500)
        part = mapping.part_holding(mapping.backward(points)[0] if self.inverted else points) if len(points) else None
        if part or not mapping.parts:
            motion = part.motion if part else mapping.shared
            there, back, step = motion.forward, motion.backward, 2 * mapping.scale
            return Route(back, there, step) if self.inverted else Route(there, back, step)
        if self.inverted:
            return Route(self.transfer_points, mapping.forward, mapping.scale)

        def origins(places: np.ndarray) -> np.ndarray:
            found, reached = mapping.backward(places)
            # Bone is not stretched across a gap, unless the target has bone there. What is soft is.
            torn = ~reached & ~(self.reference_greys.at(found) < BONE_THRESHOLD)
            return np.where((torn & ~(self.target_greys.at(places) > BONE_THRESHOLD))[:, None], np.nan, found)

        return Route(mapping.forward, origins, mapping.scale)


load = Correspondence.load


def _checked(points: ArrayLike) -> np.ndarray:
    array = np.asarray(points, float)
    if array.size and array.shape[-1:] != (3,):
        raise InputError(f"points must have three coordinates each, but their shape is {array.shape}")
    return array.reshape(-1, 3)
