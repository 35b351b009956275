import numpy as np
import pytest
from cbct_correspondence.frames import carry_frame
from scipy.spatial.transform import Rotation


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [(30, 20, 10), (30, 20, 0)])
def test_a_box_or_plane_follows_a_turn_and_a_stretch_along_its_axes_exactly(seed, size):
    random = np.random.default_rng(seed)
    axes, turn = Rotation.from_rotvec(random.normal(size=(2, 3))).as_matrix()
    centre, shift, stretch = random.normal(0, 50, 3), random.normal(0, 50, 3), random.uniform(0.7, 1.4, 3)
    linear = turn @ axes * stretch @ axes.T
    carried = carry_frame(centre, axes, size, lambda points: points @ linear.T + shift)
    for found, expected in zip(carried, (linear @ centre + shift, turn @ axes, stretch * size), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_box_stays_square_under_a_mapping_that_bends():
    _, axes, _ = carry_frame(
        (0, 0, 0), np.eye(3), (40, 30, 20), lambda points: points + 5 * np.sin(points[:, ::-1] / 20)
    )
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-12)
    assert np.linalg.det(axes) > 0
