"""The left half of a stylised head, in LPS mm. The Frankfort plane is z = 0."""

from collections.abc import Iterator

import numpy as np

from ..grid import Grid
from .solids import Solid

# Approximate places, which are then put on the surface of the solid that is named.
LANDMARKS = {
    "N": ("cranium", (0, -82, 24)),
    "Ba": ("cranium", (0, 14, -21)),
    "Or": ("maxilla", (31, -72, -1)),
    "ANS": ("maxilla", (0, -89, -26)),
    "PNS": ("maxilla", (0, -36, -29)),
    "A": ("maxilla", (0, -85, -34)),
    "B": ("mandible", (0, -80, -72)),
    "Pog": ("mandible", (0, -83, -84)),
    "Me": ("mandible", (0, -74, -92)),
    "Go": ("mandible", (47, -7, -65)),
    "Co": ("mandible", (49, -2, 0)),
    "Cor": ("mandible", (45, -35, -9)),
}

# Along the upper arch: the centre (x, y) of each crown and its half widths.
_CROWNS = [
    (4.3, -83, 4.0, 2.6),
    (12, -80.5, 3.3, 2.8),
    (18, -75.5, 3.4, 3.5),
    (21.5, -68.5, 4.0, 3.2),
    (24, -61.5, 4.2, 3.2),
    (26.5, -53, 5.2, 4.8),
    (29, -43, 5.0, 4.6),
]
_BITE = -53.5


def _arch(upper: bool, height: float) -> Iterator[np.ndarray]:
    """The teeth's axes at a height. Roots lean inwards, and the lower arch is the narrower."""
    lean = abs(height - _BITE) / 20
    for x, y, _, _ in _CROWNS:
        inwards = (-40 - y) / 43 * (4 * lean + (0 if upper else 2))
        yield np.array([x * (1 if upper else 0.96), y + inwards, height])


def teeth(grid: Grid, upper: bool) -> Solid:
    solid, up = Solid(grid), 1 if upper else -1
    crowns, tips = _arch(upper, _BITE + 5.5 * up), _arch(upper, _BITE + 18 * up)
    for (_, _, width, depth), crown, tip in zip(_CROWNS, crowns, tips, strict=True):
        solid.add((0.5 * width, 0.55 * depth, 3), crown, tip)
        solid.add((width, depth, 4.8), crown, blend=1.5)
    return solid


def mandible(grid: Grid) -> Solid:
    solid = Solid(grid)
    solid.add((5.5, 5.5, 7), (0, -75, -70), *_arch(False, -70), (36, -32, -60))
    solid.add((5, 6, 8), (0, -76, -83), (13, -73, -83), (27, -56, -77), (37, -35, -68), (44, -17, -60), blend=5)
    solid.add((3.2, 15, 10), (44, -21, -56), (45, -19, -32), blend=5)
    solid.add((3.5, 4.5, 4), (45, -10, -56), (47, -8, -26), (49, -2, -8), blend=4)
    solid.add((9, 4.5, 4), (49, -2, -5), blend=3)
    solid.add((2.5, 3.5, 4), (39, -35, -52), (44, -32, -30), (45, -35, -14), blend=5)
    return solid.cut(1.6, (27, -66, -75), blend=1)


def maxilla(grid: Grid) -> Solid:
    solid = Solid(grid)
    solid.add((5.5, 5.5, 7), (0, -79, -36), *_arch(True, -36))
    solid.add((23, 23, 3), (0, -59, -29), blend=4)
    solid.add((19, 20, 19), (23, -57, -14), blend=5)
    solid.add((7, 7, 9), (32, -61, -17), (47, -58, -4), blend=6)
    solid.add((4, 5, 4), (11, -77, -28), (13, -75, -10), (8, -75, 12), blend=4)
    solid.add(3, (14, -73, 2), (30, -70, -3), (46, -62, 1), blend=3)
    solid.add(2, (0, -78, -28), (0, -87, -26), blend=3)
    return _cut_orbit(solid)


def cranium(grid: Grid) -> Solid:
    solid = Solid(grid).add((68, 88, 62), (0, 6, 48))
    solid.add((50, 50, 38), (0, 36, 14), blend=6)
    solid.add((46, 24, 30), (0, -54, 44), blend=6)
    solid.add((26, 26, 22), (26, -46, 20), blend=4)
    solid.add((13, 17, 15), (0, -22, 5), blend=5)
    solid.add((7, 9, 11), (52, 23, -9), blend=6)
    solid.cut((62, 82, 48), (0, 6, 56))
    solid.cut((45, 44, 33), (0, 37, 15), blend=4)
    solid.add((9, 7, 6), (12, 0, 3), (52, 16, 7), blend=4)
    solid.add((10, 5, 5), (0, -8, 12), (0, 10, -16), blend=4)
    solid.cut(5, (0, -18, 20), blend=1)
    solid.cut((14, 15, 10), (0, 30, -26), (0, 30, -10))
    solid.add(4, (0, -79, 33), (14, -78, 37), (34, -72, 37), (48, -61, 27), (49, -58, 6), blend=5)
    solid.add((5, 3, 4), (0, -78, 24), (0, -87, 8), blend=3)
    solid.add((2.5, 4, 3.5), (50, -54, -3), (59, -36, -2), (61, -17, 2), (56, 3, 7), blend=3)
    solid.add((3.5, 4, 4), (15, -26, 0), (19, -31, -28), blend=3)
    return _cut_orbit(solid)


def spine(grid: Grid) -> Solid:
    solid = Solid(grid)
    for level, z in enumerate((-35, -53, -70, -87, -104)):
        y = 10 - 1.5 * level
        solid.add((11, 8, 4.5), (0, y, z - 2), (0, y, z + 2))
        solid.add((3, 3, 4), (8, y + 3, z), (16, y + 14, z), (10, y + 25, z - 1), (0, y + 29, z - 2), blend=2)
        solid.add(3, (12, y + 6, z), (25 if level else 36, y + 7, z), blend=2)
        solid.add(3, (0, y + 29, z - 2), (0, y + 31 + 3 * level, z - 5), blend=2)
    return solid.add(2.5, (0, -38, -92), (11, -34, -91), (18, -18, -86))


def skin(grid: Grid) -> Solid:
    solid = Solid(grid).add((74, 94, 68), (0, 6, 48))
    solid.add((58, 58, 50), (0, 34, 12), blend=7)
    solid.add((54, 30, 38), (0, -55, 38), blend=7)
    solid.add((70, 62, 62), (0, -26, -10), blend=7)
    solid.add((54, 42, 28), (0, -26, -52), blend=7)
    solid.add((32, 28, 24), (0, -66, -42), (0, -60, -76), blend=7)
    solid.add((50, 50, 30), (0, 16, -30), (0, 10, -130), blend=7)
    solid.add((7, 7, 7), (0, -81, 20), (0, -101, -12), blend=6)
    solid.add(8, (8, -92, -16), blend=4)
    return solid.add((4, 11, 22), (72, 16, -2), blend=2)


def air(grid: Grid) -> Solid:
    solid = Solid(grid)
    solid.add((5, 8, 14), (6.5, -75, -11), (7, -42, -11))
    solid.cut((3.5, 16, 3), (11, -58, -17)).cut((3, 13, 2.5), (10, -56, -6))
    solid.add(3.5, (7, -97, -23), (6, -90, -15), (6.5, -76, -14), blend=2)
    solid.add((12, 6, 7), (0, -34, -17), (0, -16, -22), (0, -13, -50), (0, -16, -80), (0, -20, -130), blend=3)
    solid.add((12, 14, 12), (27, -55, -16))
    solid.add((6, 10, 7), (7, -24, 5))
    solid.add((4, 4, 7), (6, -62, 15), (6, -45, 13))
    solid.add((9, 2.5, 5), (9, -74, 39))
    return solid.add(3, (44, 11, -3), (80, 9, -4))


def eyes(grid: Grid) -> Solid:
    return Solid(grid).add(11.5, (31, -66, 17))


def _cut_orbit(solid: Solid) -> Solid:
    return solid.cut((16.5, 20, 16), (30, -67, 17), blend=2).cut(8, (27, -56, 17), (20, -38, 17), blend=4)
