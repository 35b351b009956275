"""How far a mapping can be trusted, from how well the two scans agree under it."""

from dataclasses import dataclass

import numpy as np

from .alignment import Alignment
from .dense.patches import compare
from .dense.reference import Region
from .mapping import Mapping
from .volume import Volume
from .working import Pyramid


@dataclass(frozen=True, eq=False)
class Confidence:
    """The expected error in mm over the reference, and the verdict on the pair."""

    errors: Volume
    alike: bool
    good: bool
    reason: str

    def at(self, points: np.ndarray) -> np.ndarray:
        """Beyond the reference the error grows with the distance from it."""
        grid = self.errors.grid
        beyond = np.linalg.norm(points - grid.world(grid.index(points).clip(0, grid.size - 1)), axis=1)
        return self.errors.at(np.nan_to_num(points), None) + 0.2 * beyond


def judge(bone: Region, target: Pyramid, mapping: Mapping, alignments: list[Alignment]) -> Confidence:
    patches, grid = bone.patches(2, 2), bone.pyramid[4].grid
    correlation = compare(patches, target[2], mapping.shared.frames(patches.centres)).correlation
    cells = np.ravel_multi_index(np.rint(grid.index(patches.centres)).astype(int).T[::-1], grid.shape, mode="clip")
    total, count = (
        Volume(np.bincount(cells, weights, np.prod(grid.shape)).reshape(grid.shape).astype(np.float32), grid).blurred(
            6 * target.scale
        )
        for weights in (correlation, None)
    )
    errors = Volume((0.1 + 6 * (1 - total.values / (count.values + 1e-3))) * np.float32(target.scale), grid)
    good = alignments[0].correlation > 0.4
    return Confidence(
        errors,
        bool(np.median(correlation[correlation != 0]) > 0.93),
        good,
        "The scans agree." if good else "The scans agree poorly after matching.",
    )
