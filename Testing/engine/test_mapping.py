"""A mapping of many parts, against asking every part about every point."""

import numpy as np
import pytest
from cbct_correspondence.grid import Grid, affine
from cbct_correspondence.mapping import RELEASED, Mapping, Part
from cbct_correspondence.motion import Motion
from cbct_correspondence.volume import Volume


@pytest.fixture(scope="module")
def mapping():
    """Balls in a row, each shifted in its own way."""
    rng, parts = np.random.default_rng(0), []
    for number in range(12):
        grid = Grid((21, 21, 21), affine(np.eye(3), (-10, -10, 9 * number - 10)))
        distance = (np.linalg.norm(grid.points() - grid.centre, axis=-1) - 4).clip(-1, RELEASED)
        shift = Motion.linear(affine(np.eye(3), rng.uniform(-0.4, 0.4, 3) + 30))
        parts.append(Part(shift, Volume(distance.astype(np.float32), grid)))
    return Mapping(Motion.linear(affine(np.eye(3), (30, 30, 30))), tuple(parts), 1.0)


@pytest.fixture(scope="module")
def points():
    """Enough for several batches, each of which misses some of the parts."""
    scattered = np.random.default_rng(1).uniform((-12, -12, -15), (12, 12, 115), (100_000, 3))
    return scattered[np.argsort(scattered[:, 2])]


def test_each_point_belongs_to_the_nearest_part(mapping, points):
    distances = np.array([part.distance.at(points, RELEASED) for part in mapping.parts])
    owner, say = mapping.owners(points)
    near, far = distances.min(0) < RELEASED - 1e-4, distances.min(0) >= RELEASED
    assert near.sum() > 10_000 < far.sum()
    assert np.array_equal(owner[near], distances.argmin(0)[near])
    assert say[far].max() < 1e-4


def test_a_point_arrives_in_the_same_place_whatever_travels_with_it(mapping, points):
    there = mapping.forward(points)
    assert np.allclose(there[::997], mapping.forward(points[::997]), atol=1e-6)
    assert np.allclose(mapping.backward(there)[0][::997], mapping.backward(there[::997])[0], atol=1e-6)


def test_origins_lead_back_also_where_a_part_fades(mapping, points):
    there, say = mapping.forward(points), mapping.owners(points)[1]
    origins, reached = mapping.backward(there)
    misses = np.linalg.norm(mapping.forward(origins) - there, axis=1)
    assert reached.all()
    assert np.mean(misses[(say > 0.1) & (say < 0.9)] <= 0.01) > 0.95
