"""The rigid motion of a segment, fitted by the voxels, with how well it is known and how rigid it was."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..calibration import BONE_THRESHOLD
from ..carrying import PointMap, sample_points
from ..correspondence import Correspondence
from ..dense.fitting import agreement, fit_linear
from ..dense.patches import Patches
from ..dense.reference import Region
from ..grid import apply_affine
from ..motion import Motion
from ..poses import similarity
from ..scan import PreparedScan
from ..segments import Segment
from ..territories import territories_of
from ..working import Pyramid, scale_for
from .result import RigidFit

_FEWEST_PATCHES = 40
_USUAL_PATCHES = 8000
_PIECE_VOLUME, _MOST_PIECES = 2500, 32  # in working voxels
_RETRIALS = 6
_MENDED = 0.7
_CLEAR_GAIN = 0.03, 0.15
"""In correlation: a piece that gains less on its own has only slid along itself, and one that gains more has moved."""


@dataclass(frozen=True, eq=False)
class MatchedPair:
    """Two scans and their correspondence."""

    first: PreparedScan
    later: PreparedScan
    correspondence: Correspondence

    @cached_property
    def scale(self) -> float:
        return scale_for(self.first.grid, self.later.grid)

    @property
    def here(self) -> Pyramid:
        return self.first.pyramid(self.scale)

    @property
    def there(self) -> Pyramid:
        return self.later.pyramid(self.scale)

    def mover(self, segment: Segment) -> PointMap:
        """Takes a segment's points along with it, even where they touch another."""
        return self.correspondence.route(segment).there

    def shown_later(self, points: np.ndarray) -> np.ndarray:
        """Which points of the later scan lie in its field of view."""
        return np.isfinite(self.there[1].at(points))


def fit_rigid(pair: MatchedPair, segment: Segment, bone_only: bool = False) -> RigidFit | None:
    """Start from the correspondence, and let the voxels decide. None if the scans show too little of the segment."""
    territories = territories_of([segment], pair.here[1].grid)
    if not territories:
        return None
    stride = int(np.clip(np.ceil((territories[0].mask.values.sum() / _USUAL_PATCHES) ** (1 / 3)), 1, 4))
    patches = Region(pair.here, territories[0]).patches(1, stride)
    if bone_only:  # A box also holds skin and airway, which are not stable.
        patches = patches[patches.brightness + 1.5 * patches.contrast > BONE_THRESHOLD]
    arrivals = pair.mover(segment)(patches.centres)
    shown = pair.shown_later(arrivals)
    if shown.sum() * stride**3 < 8 * _FEWEST_PATCHES or shown.sum() < _FEWEST_PATCHES:
        return None
    patches, arrivals = patches[shown], arrivals[shown]

    def fitted(chosen: Patches, start: np.ndarray, iterations: int) -> np.ndarray:
        return fit_linear(chosen, pair.there[1], start, iterations, np.inf)

    def correlation(chosen: Patches, matrix: np.ndarray) -> float:
        return agreement(chosen, pair.there[1], Motion.linear(matrix))[0]

    matrix = fitted(patches, fitted(patches, robust_fit(patches.centres, arrivals, pair.scale), 20), 3)
    count = np.clip(len(patches) * stride**3 / _PIECE_VOLUME, 1, _MOST_PIECES)
    parts = _pieces(patches.centres, max(int(np.log2(count)), 1))
    together, departure = np.array([correlation(patches[part], matrix) for part in parts]), 0.0
    # A piece with a plate on it agrees poorly wherever it goes. One that moved agrees as usual once it is let go.
    needed = np.clip(_MENDED * (np.median(together) - together), *_CLEAR_GAIN)
    for part, least in zip(parts, together + needed, strict=True):
        own = patches[part]
        alone = fitted(own, robust_fit(own.centres, arrivals[part], pair.scale), 8)
        if correlation(own, alone) > least:
            departure = max(departure, np.linalg.norm(apply_affine(alone - matrix, own.centres), axis=1).mean())

    # Neighbouring patches err alike, so whole pieces are left out: fits to halves scatter as the whole fit errs.
    pieces, random = _pieces(patches.centres, 4), np.random.default_rng(0)
    halves = (np.concatenate([pieces[at] for at in random.permutation(16)[:8]]) for _ in range(_RETRIALS))
    retrials = np.array([fitted(patches[half], matrix, 4) for half in halves])
    figures = correlation(patches, matrix), float(departure), float(1 - shown.mean())
    return RigidFit(matrix, retrials, sample_points(segment), *figures, pair.scale)


def robust_fit(points: np.ndarray, arrivals: np.ndarray, scale: float) -> np.ndarray:
    weights = np.ones(len(points))
    for _ in range(6):
        matrix = similarity(points, arrivals, weights, largest=1)
        misses = np.linalg.norm(apply_affine(matrix, points) - arrivals, axis=1)
        weights = 1 / (1 + (misses / (np.median(misses) + 0.05 * scale)) ** 2)
    return matrix


def _pieces(points: np.ndarray, halvings: int) -> list[np.ndarray]:
    """The indices of equal, compact pieces: each is halved across its longest direction."""
    pieces = [np.arange(len(points))]
    for _ in range(halvings):
        longest = (np.linalg.eigh(np.cov(points[piece].T))[1][:, -1] for piece in pieces)
        pieces = [
            half
            for piece, direction in zip(pieces, longest, strict=True)
            for half in np.array_split(piece[np.argsort((points[piece] * direction).sum(1))], 2)
        ]
    return pieces
