"""How far a mapping can be trusted. The model and its fit are described in docs/confidence.md."""

from dataclasses import dataclass

import numpy as np

from .alignment import SURE_FROM, Alignment
from .compute import in_parallel, together
from .dense.patches import NOISE, Comparison, Patches, compare
from .dense.reference import Region
from .dense.solver import Springs
from .grid import Grid
from .mapping import Mapping
from .morphology import squared_distance
from .motion import Motion
from .volume import Volume

_ALIKE_BELOW = 0.45
"""Roughness at 2 mm was at most 0.26 between scans of one head, and at least 0.53 between two animals or people."""
_FEWEST_TO_JUDGE = 100  # Patches. A missing tooth shows in its own figure, and casts no doubt on the pair.
_DRIFT = 0.15  # The error gained per mm away from all evidence
_LEAST_SPREAD = 0.05
_STEADY_FROM = 85  # Patches. A rigid part with more averages out their noise, and feels less of its neighbours.
_USUAL_MISFIT = 0.2
_NODE_SPACING = 4
_PRIOR = 0.005  # The weight of what is assumed where there are no patches
_Owners = tuple[np.ndarray, np.ndarray]  # As `Mapping.owners` gives them


@dataclass(frozen=True, eq=False)
class Confidence:
    """Errors in mm over the reference, whether the scans look like one subject's, and the verdict."""

    errors: Volume  # From signs of a failure
    spread: Volume  # What is usual, for each unit of a point's `vagueness`
    alike: bool
    good: bool
    reason: str

    def at(self, points: np.ndarray, vagueness: np.ndarray) -> np.ndarray:
        """Beyond the reference the error grows with the distance from it."""
        grid = self.errors.grid
        beyond = np.linalg.norm(points - grid.world(grid.index(points).clip(0, grid.size - 1)), axis=1)
        errors, spread = (volume.at(np.nan_to_num(points), None) for volume in (self.errors, self.spread))
        return np.hypot(errors + _DRIFT * beyond, spread * vagueness)


def judge(reference: Region, target: Region, mapping: Mapping, alignment: Alignment, alike: bool) -> Confidence:
    patches, grid = reference.patches(2, 2), reference.nodes(_NODE_SPACING)
    nodes = grid.points().reshape(-1, 3)
    seen, of_patches, of_nodes, roughness = together(
        lambda: compare(patches, target.pyramid[2], mapping.frames(patches.centres)),
        lambda: mapping.owners(patches.centres),
        lambda: mapping.owners(nodes),
        lambda: _roughness(mapping.shared, reference, target),
    )
    errors, spread = (
        Volume((values * mapping.scale).astype(np.float32).reshape(grid.shape), grid)
        for values in _expected_errors(mapping, patches, seen, of_patches, of_nodes, roughness, grid)
    )
    doubt = _doubt(alignment, patches, seen, of_patches)
    reason = doubt or "The scans agree well, as a whole and in each segment."
    return Confidence(errors, spread, alike, doubt is None, reason)


def _expected_errors(
    mapping: Mapping,
    patches: Patches,
    seen: Comparison,
    of_patches: _Owners,
    of_nodes: _Owners,
    roughness: float,
    grid: Grid,
) -> tuple[np.ndarray, np.ndarray]:
    """The errors and the spread at each node, in units of the scale."""
    bends, (owner, say) = _bends(mapping.shared, patches.centres, mapping.scale), of_patches
    weights, steadiness = seen.weights(patches), np.ones(len(mapping.parts) + 1)
    for number, part in enumerate(mapping.parts):
        own = np.flatnonzero((owner == number) & (say > 0))
        bends[own] = _bends(part.motion, patches.centres[own], mapping.scale)
        steadiness[number] = np.clip((_STEADY_FROM / (weights[own] @ (say[own] == 1) + 1)) ** 0.75, 0.1, 1)
    tallies = weights[:, None] * np.column_stack([np.ones(len(patches)), 1 - seen.correlation, bends])
    sums = Springs(patches.centres, patches.stiffness, tallies.astype(np.float32)).on(grid)[..., 6:]
    evidence, misfit, bend = in_parallel(
        lambda term: Volume(sums[..., term].copy(), grid).blurred(2.5 * mapping.scale).values, range(3)
    )
    remoteness = _NODE_SPACING * np.sqrt(squared_distance(evidence > 9 * _PRIOR, 11), dtype=np.float32).ravel()
    misfit, bend = ((total / (evidence + _PRIOR)).ravel() for total in (misfit, bend))
    owner, say = of_nodes
    rigid = mapping.are_rigid(owner) * say
    # Where a rigid segment has slid past another bone, the patches that hold some of both are bound to misfit.
    certain = mapping.are_rigid(owner) & ~mapping.are_guessed(owner)
    suspect = np.flatnonzero(certain & (misfit > _USUAL_MISFIT))
    misfit[suspect] *= (
        mapping.parting(grid.world(np.transpose(np.unravel_index(suspect, grid.shape)[::-1]))) < mapping.scale
    )
    causes = [
        8 * np.maximum(misfit - _USUAL_MISFIT, 0),
        np.maximum(0.25 * (bend - roughness), bend - 1.5 * roughness - 0.2).clip(0) * (1 - rigid) * ~certain,
        _DRIFT * remoteness,
    ]
    spread = np.hypot(1.22 * roughness**2.5 / (roughness**2.5 + 0.3), _LEAST_SPREAD)
    return np.sqrt(sum(cause**2 for cause in causes)), spread * (1 - rigid * (1 - steadiness[owner]))


def are_alike(middle: Motion, reference: Region, target: Region) -> bool:
    """Whether the scans look like one subject's, by the motion fitted at 2 mm."""
    return _roughness(middle, reference, target) < _ALIKE_BELOW


def _roughness(shared: Motion, reference: Region, target: Region) -> float:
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


def _doubt(alignment: Alignment, patches: Patches, seen: Comparison, owners: _Owners) -> str | None:
    if alignment.score < SURE_FROM:
        return "The scans agree only weakly: they may overlap too little or differ too much."
    weights, (owner, say) = seen.weights(patches) * (patches.contrast > NOISE), owners
    typical = np.average(1 - seen.correlation, weights=weights + 1e-9)
    totals, misfits = (
        np.bincount(owner[say == 1], terms[say == 1]) for terms in (weights, weights * (1 - seen.correlation))
    )
    if np.any((totals > _FEWEST_TO_JUDGE) & (misfits > np.clip(3 * typical, 0.2, 0.5) * totals)):
        return "A segment does not agree with what lies in its place in the target."
    return None
