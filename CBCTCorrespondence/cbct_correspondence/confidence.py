"""How far a mapping can be trusted. The model and its fit are described in docs/architecture.md."""

from dataclasses import dataclass

import numpy as np

from .alignment import SURE_FROM, Alignment
from .compute import kernel
from .dense.patches import NOISE, Patches, compare
from .dense.reference import Region
from .dense.solver import spread
from .grid import Grid
from .mapping import Mapping
from .morphology import squared_distance
from .volume import Volume

_ALIKE_BELOW = 0.65
"""Roughness was at most 0.32 between scans of one head, and at least 0.89 between two animals or people."""
_LOST_BELOW = 0.55  # A segment's mean correlation
C = dict(base=1.0, power=1.5, rigid=0.33, w0=0.5, slide=0.45, misfit=2.0, lost=8.0, far=0.15)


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
        return self.errors.at(np.nan_to_num(points), None) + C["far"] * beyond


def judge(bone: Region, target: Region, mapping: Mapping, alignment: Alignment) -> Confidence:
    patches, grid, scale = bone.patches(2, 2), bone.nodes(4), mapping.scale
    seen = compare(patches, target.pyramid[2], mapping.frames(patches.centres))
    weights = seen.known * patches.contrast**2 / (patches.contrast**2 + NOISE**2)
    roughness = _roughness(mapping, bone.patches(1, 3), target.pyramid[2])

    held = patches.stiffness * (seen.known * seen.correlation.clip(0, 1) ** 2)[:, None, None]
    tallies = np.column_stack([weights, weights * (1 - seen.correlation), np.zeros_like(weights)])
    sums = spread(grid, patches.centres, held, tallies)
    sums = np.array(
        [Volume(np.ascontiguousarray(sums[..., term]), grid).blurred(2.5 * scale).values for term in range(8)]
    )
    slide = np.sqrt(_looseness(sums.reshape(8, -1)).reshape(grid.shape)) / 6
    misfit = (sums[7] + 0.0005) / (sums[6] + 0.005)
    remoteness = 4 * np.sqrt(squared_distance(sums[6] > 0.05, 11), dtype=np.float32)

    owner, say = mapping.owners(grid.points().reshape(-1, 3))
    rigid = (np.array([part.rigid for part in mapping.parts] + [False])[owner] * say).reshape(grid.shape)
    C["keep"] = dict(roughness=roughness, slide=slide, misfit=misfit, remoteness=remoteness, rigid=rigid, grid=grid)
    errors = model(**C["keep"])
    reason = _doubt(alignment, mapping.owners(patches.centres), seen.correlation, weights)
    alike = roughness < _ALIKE_BELOW
    verdict = reason or "The scans agree in one pose only, and throughout the segments."
    return Confidence(Volume((errors * scale).astype(np.float32), grid), alike, reason is None, verdict)


def model(roughness, slide, misfit, remoteness, rigid, grid):
    usual = C["base"] * np.minimum(roughness ** C["power"], roughness ** C.get("top", 0.7)) * C["rigid"] ** rigid
    local = C["w0"] + (C["slide"] * np.minimum(slide, C.get("cap", 2)) ** 2) ** 2 + (C["misfit"] * misfit) ** 2
    return np.sqrt(usual**2 * local + (C["lost"] * np.maximum(misfit - 0.25, 0)) ** 2 + (C["far"] * remoteness) ** 2)


def _roughness(mapping: Mapping, bone: Patches, target: Volume) -> float:
    """The median bend of the shared motion over 6 mm of bone: how unlike the two scans are in detail."""
    points = bone.centres[:: len(bone) // 3000 + 1]
    here = mapping.shared.forward(points)
    shown = np.isfinite(target.at(here))
    if not shown.any():
        return 2.0
    steps = np.array([[4, 3, 3], [-3, 4, 3], [3, -3, 4], [3, 4, -3]])[np.arange(len(points)) % 4] * mapping.scale
    bends = mapping.shared.forward(points + steps) + mapping.shared.forward(points - steps) - 2 * here
    return float(np.median(np.linalg.norm(bends[shown], axis=1))) / mapping.scale


def _doubt(
    alignment: Alignment, owners: tuple[np.ndarray, np.ndarray], correlation: np.ndarray, weights: np.ndarray
) -> str | None:
    if alignment.contested:
        return "The scans fit about equally well in another pose."
    if alignment.score < SURE_FROM:
        return "The scans agree only weakly: they may overlap too little or differ too much."
    owner, say = owners
    totals, matched = (np.bincount(owner[say == 1], terms[say == 1]) for terms in (weights, weights * correlation))
    C["parts"] = (matched / (totals + 1e-9)).round(2)
    if np.any((totals > 20) & (matched < _LOST_BELOW * totals)):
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
