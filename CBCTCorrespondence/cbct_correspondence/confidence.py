"""How far a mapping can be trusted. The model and its fit are described in docs/confidence.md."""

from dataclasses import dataclass

import numpy as np

from .alignment import SURE_FROM, Alignment
from .compute import in_parallel, kernel
from .dense.patches import NOISE, Comparison, Patches, compare
from .dense.reference import Region
from .dense.solver import Springs
from .grid import Grid
from .mapping import Mapping
from .morphology import squared_distance
from .motion import Motion
from .volume import Volume

ALIKE_BELOW = 0.65
"""Roughness was at most 0.32 between scans of one head, and at least 0.89 between two animals or people."""
_FEWEST_TO_JUDGE = 100  # Patches. A missing tooth shows in its own figure, and casts no doubt on the pair.
_DRIFT = 0.15  # The error gained per mm away from all evidence
_LEAST_ERROR = 0.045
_NODE_SPACING = 4
_PRIOR = 0.005  # The weight of what is assumed where there are no patches


@dataclass(frozen=True, eq=False)
class Confidence:
    """The expected error in mm over the reference, whether the scans look like one subject's, and the verdict."""

    errors: Volume
    alike: bool
    good: bool
    reason: str

    def at(self, points: np.ndarray) -> np.ndarray:
        """Beyond the reference the error grows with the distance from it."""
        grid = self.errors.grid
        beyond = np.linalg.norm(points - grid.world(grid.index(points).clip(0, grid.size - 1)), axis=1)
        return self.errors.at(np.nan_to_num(points), None) + _DRIFT * beyond


def judge(reference: Region, target: Region, mapping: Mapping, alignment: Alignment, roughness: float) -> Confidence:
    patches, grid = reference.patches(2, 2), reference.nodes(_NODE_SPACING)
    seen = compare(patches, target.pyramid[2], mapping.frames(patches.centres))
    errors = Volume(
        (_expected_errors(mapping, patches, seen, roughness, grid) * mapping.scale).astype(np.float32), grid
    )
    doubt = _doubt(alignment, mapping, patches, seen)
    reason = doubt or "The scans agree well, as a whole and in each segment."
    return Confidence(errors, roughness < ALIKE_BELOW, doubt is None, reason)


def _expected_errors(mapping: Mapping, patches: Patches, seen: Comparison, roughness: float, grid: Grid) -> np.ndarray:
    """On the grid, in units of the scale: independent causes of error, added in squares."""
    bends, (owner, say) = _bends(mapping.shared, patches.centres, mapping.scale), mapping.owners(patches.centres)
    for number, part in enumerate(mapping.parts):
        own = np.flatnonzero((owner == number) & (say == 1))
        bends[own] = _bends(part.motion, patches.centres[own], mapping.scale)
    held = patches.stiffness * (seen.known * seen.correlation.clip(0, 1) ** 2)[:, None, None]
    tallies = seen.weights(patches)[:, None] * np.column_stack([np.ones(len(patches)), 1 - seen.correlation, bends])
    sums = Springs(patches.centres, held, tallies.astype(np.float32)).on(grid)
    sums = np.array(in_parallel(lambda term: Volume(term, grid).blurred(2.5 * mapping.scale).values, sums))
    evidence = sums[6] + _PRIOR
    slide = np.minimum(_looseness(sums.reshape(9, -1)).reshape(grid.shape) / 36, 4)
    misfit, bend = (sums[7] + 0.1 * _PRIOR) / evidence, (sums[8] + roughness * _PRIOR) / evidence
    remoteness = _NODE_SPACING * np.sqrt(squared_distance(evidence > 10 * _PRIOR, 11), dtype=np.float32)
    owner, say = mapping.owners(grid.points().reshape(-1, 3))
    rigid = (np.array([part.rigid for part in mapping.parts] + [False])[owner] * say).reshape(grid.shape)
    firmness = 1 - 0.6 * rigid
    usual = 1.2 * roughness**2.5 / (roughness**2.5 + 0.3) * firmness
    causes = [
        _LEAST_ERROR,
        usual,
        usual * 0.8 * slide,
        usual * 8 * misfit,
        0.25 * np.maximum(bend - roughness, 0) * firmness,
        np.maximum(bend - roughness - 0.3, 0) * (1 - rigid),
        8 * np.maximum(misfit - 0.2, 0),
        _DRIFT * remoteness,
    ]
    return np.sqrt(sum(cause**2 for cause in causes))


def roughness_of(shared: Motion, reference: Region, target: Region) -> float:
    """The median bend of the shared motion over 6 mm of bone: how unlike the two scans are in detail."""
    bone = reference.patches(1, 3).centres
    points = bone[:: len(bone) // 3000 + 1]
    shown = points[np.isfinite(target.pyramid[2].at(shared.forward(points)))]
    return float(np.median(_bends(shared, shown, target.pyramid.scale))) if len(shown) else 2.0


def _bends(motion: Motion, points: np.ndarray, scale: float) -> np.ndarray:
    """Second differences over 6 mm, in directions that take turns."""
    steps = np.array([[4, 3, 3], [-3, 4, 3], [3, -3, 4], [3, 4, -3]])[np.arange(len(points)) % 4] * scale
    bends = motion.forward(points + steps) + motion.forward(points - steps) - 2 * motion.forward(points)
    return np.linalg.norm(bends, axis=1) / scale


def _doubt(alignment: Alignment, mapping: Mapping, patches: Patches, seen: Comparison) -> str | None:
    if alignment.score < SURE_FROM:
        return "The scans agree only weakly: they may overlap too little or differ too much."
    weights, (owner, say) = seen.weights(patches) * (patches.contrast > NOISE), mapping.owners(patches.centres)
    typical = np.average(1 - seen.correlation, weights=weights + 1e-9)
    totals, misfits = (
        np.bincount(owner[say == 1], terms[say == 1]) for terms in (weights, weights * (1 - seen.correlation))
    )
    if np.any((totals > _FEWEST_TO_JUDGE) & (misfits > np.clip(3 * typical, 0.2, 0.5) * totals)):
        return "A segment does not agree with what lies in its place in the target."
    return None


@kernel
def _looseness(sums: np.ndarray) -> np.ndarray:
    """The trace of the inverse stiffness: large where an even surface lets a point slide."""
    found = np.empty(sums.shape[1], np.float32)
    for n in range(len(found)):
        a, d, f = sums[0, n] + 0.002, sums[3, n] + 0.002, sums[5, n] + 0.002
        b, c, e = sums[1, n], sums[2, n], sums[4, n]
        minors = d * f - e * e + a * f - c * c + a * d - b * b
        found[n] = minors / (a * (d * f - e * e) + b * (c * e - b * f) + c * (b * e - c * d))
    return found
