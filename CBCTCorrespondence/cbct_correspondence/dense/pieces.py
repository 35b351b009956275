"""Bones that moved as one though no segment names them, such as a mandible when only landmarks are carried.

One smooth field cannot let a condyle slide in its fossa. But it gets most of the jaw right, and that tells the motion.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..carrying import cropped
from ..grid import apply_affine
from ..mapping import Mapping, Part
from ..morphology import flooded
from ..motion import Motion
from ..outlines import Greys
from ..poses import similarity
from ..segments import Segment
from ..territories import territories_of
from .fitting import Side, fit_linear
from .patches import NOISE, compare
from .reference import Region

_POOR, _GOOD, _GAIN = 0.85, 0.88, 0.08  # Correlations
_FEWEST_MENDED = 15
_MOST_PIECES = 8
_FAINT_BONE = 1.45
_FLOOD_STEPS = 12
_SAMPLES, _SEEDS, _NEIGHBOURS = 3000, 16, 50
_TOLERANCE = 0.4  # In units of the scale


def with_pieces(mapping: Mapping, reference: Region, target: Region) -> Mapping:
    """Add a rigid part for each piece whose motion explains bone that the mapping does not."""
    patches, finest = reference.patches(1, 3), target.pyramid[1]
    seen = compare(patches, finest, mapping.frames(patches.centres))
    free = (mapping.owners(patches.centres)[1] < 1) & (seen.known > 0.9) & (patches.contrast > NOISE)
    poor, good = free & (seen.correlation < _POOR), np.flatnonzero(free & (seen.correlation > _GOOD))
    if poor.sum() < _FEWEST_MENDED or len(good) < 2 * poor.sum():  # Different people have no rigid piece in common.
        return mapping
    good = good[:: len(good) // _SAMPLES + 1]
    motions = [
        Motion.linear(fit_linear(patches[good[members]], finest, matrix, 6, np.inf))
        for matrix, members in _rigid_groups(
            patches.centres[good], mapping.forward(patches.centres[good]), mapping.scale
        )
    ]
    fits = np.reshape([Side(patches, finest).forward(motion).correlation for motion in motions], (-1, len(patches)))
    useful = np.flatnonzero(
        np.count_nonzero(poor & (fits > np.maximum(seen.correlation + _GAIN, _GOOD)), axis=1) >= _FEWEST_MENDED
    )
    if not len(useful):
        return mapping
    # Patches that only one motion explains are seeds. The dark gap of a joint or a cut then parts their floods.
    second, best = np.sort(np.vstack([fits, np.zeros(len(patches))]), axis=0)[-2:]
    seeds = np.where((best > _GOOD) & (best > second + 0.15), fits.argmax(0) + 1, 0)
    seeds[(mapping.owners(patches.centres)[1] == 1) | (seen.correlation > np.maximum(best + 0.05, _GOOD))] = 255
    volume = reference.pyramid[1]
    bone, marks = volume.values > _FAINT_BONE, np.zeros(volume.grid.shape, np.uint8)
    marks[tuple(volume.grid.index(patches.centres).astype(int).T[::-1])] = seeds
    marks = flooded(marks * bone, Greys.of(volume).values, bone, _FLOOD_STEPS)
    flooded_points = volume.grid.world(np.argwhere(marks)[:, ::-1])
    marks[marks > 0] *= mapping.owners(flooded_points)[1] < 1  # The user's segments keep what is theirs.
    parts = [
        Part(motions[number].on(territory.distance.grid.strided(4)), territory.distance, rigid=True, guessed=True)
        for number in useful[::-1]
        for territory in territories_of([Segment(*cropped(marks == number + 1, volume.grid))], volume.grid)
    ]
    return replace(mapping, parts=(*mapping.parts, *parts))


def _rigid_groups(here: np.ndarray, there: np.ndarray, scale: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Matrices and the indices that follow them, largest group first, each grown from a few neighbours."""
    left = np.arange(len(here))

    def grown(seed: int) -> tuple[np.ndarray, np.ndarray]:
        members = left[np.argpartition(((here[left] - here[seed]) ** 2).sum(1), _NEIGHBOURS)[:_NEIGHBOURS]]
        for _ in range(4):
            matrix = similarity(here[members], there[members], np.ones(len(members)), largest=1)
            members = left[((apply_affine(matrix, here[left]) - there[left]) ** 2).sum(1) < (_TOLERANCE * scale) ** 2]
            if len(members) < _NEIGHBOURS / 2:
                break
        return matrix, members

    for _ in range(_MOST_PIECES):
        if len(left) <= _NEIGHBOURS:
            return
        matrix, members = max(map(grown, left[:: len(left) // _SEEDS + 1]), key=lambda group: len(group[1]))
        if len(members) < _NEIGHBOURS:
            return
        yield matrix, members
        left = np.setdiff1d(left, members)
