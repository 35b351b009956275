"""Each kernel against the library call that it replaces, or against its definition."""

import threading

import numpy as np
import pytest
from cbct_correspondence import compute
from cbct_correspondence.compute import in_parallel
from cbct_correspondence.dense.fitting import Side, fit_linear
from cbct_correspondence.dense.patches import cut_patches, survey
from cbct_correspondence.dense.solver import Springs, field_step
from cbct_correspondence.dense.unfolding import unfold
from cbct_correspondence.grid import Grid, affine, apply_affine
from cbct_correspondence.morphology import flooded, local_maximum, squared_distance
from cbct_correspondence.motion import Motion
from cbct_correspondence.poses import similarity, spread_turns
from cbct_correspondence.volume import Volume
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def an_oblique_grid(rng, shape=(14, 16, 18), spacing=1.0):
    return Grid(shape, affine(spacing * Rotation.random(random_state=rng).as_matrix(), rng.uniform(-300, 300, 3)))


def a_texture(rng, shape=(14, 16, 18)):
    noise = ndimage.gaussian_filter(rng.normal(size=shape), 1.5)
    return Volume((2 + noise / noise.std()).astype(np.float32), an_oblique_grid(rng, shape))


def points_in(grid, rng, count=500):
    return grid.world(rng.uniform(0, grid.size - 1, (count, 3)))


def test_sampling_is_scipys_linear_interpolation(rng):
    volume = a_texture(rng)
    points = points_in(volume.grid, rng)
    expected = ndimage.map_coordinates(volume.values, volume.grid.index(points).T[::-1], order=1)
    assert volume.at(points) == pytest.approx(expected, abs=1e-4)
    assert np.isnan(volume.at(volume.grid.world([[-1, 3, 3]]))).all()


def test_blurring_is_scipys_gaussian(rng):
    volume = a_texture(rng)
    expected = ndimage.gaussian_filter(volume.values, 2, mode="nearest", radius=5)
    assert volume.blurred(2).values == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("spacing", [0.5, 2, 3])
def test_resizing_leaves_a_ramp_where_it_was(rng, spacing):
    grid, slope = an_oblique_grid(rng, (24, 25, 26)), rng.normal(size=3)
    resized = Volume(((grid.points() - grid.centre) @ slope).astype(np.float32), grid).resized(spacing)
    inner = (slice(2, -2),) * 3
    assert resized.values[inner] == pytest.approx((resized.grid.points()[inner] - grid.centre) @ slope, abs=1e-3)


def test_distances_and_maxima_are_scipys(rng):
    mask, values = rng.random((20, 21, 22)) < 0.002, rng.integers(0, 256, (9, 10, 11), np.uint8)
    assert np.array_equal(squared_distance(mask, 7), np.rint(ndimage.distance_transform_edt(~mask) ** 2).clip(0, 49))
    assert np.array_equal(local_maximum(values, 2), ndimage.maximum_filter(values, 5, mode="nearest"))


def test_floods_meet_in_the_valley_and_not_half_way():
    heights = np.tile(np.uint8([0, 9, 8, 2, 5, 6, 7, 8, 9, 9, 0]), (3, 3, 1))
    marks = np.zeros_like(heights)
    marks[1, 1, [1, 9]] = 1, 2
    assert flooded(marks, heights, heights > 0)[1, 1].tolist() == [0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 0]
    assert flooded(marks, heights, heights > 0, steps=1)[1, 1].tolist() == [0, 1, 1, 0, 0, 0, 0, 0, 2, 2, 0]


def test_an_unfolded_field_keeps_its_orientation_and_can_be_inverted(rng):
    grid = an_oblique_grid(rng, (8, 9, 10), 4.0)
    motion = Motion(an_oblique_grid(rng).to_world, rng.normal(0, 1.5, (*grid.shape, 3)).astype(np.float32), grid)
    points = points_in(grid, rng, 2000)
    assert np.linalg.det(motion.frames(points)[:, :, :3]).min() < 0
    unfold(motion.field, grid)
    assert np.linalg.det(motion.frames(points)[:, :, :3]).min() > 0
    assert np.mean(np.linalg.norm(motion.backward(motion.forward(points)) - points, axis=1) < 0.02) > 0.995


def test_frames_are_derivatives_both_ways(rng):
    grid = an_oblique_grid(rng, (5, 5, 5), 6.0)
    motion = Motion(an_oblique_grid(rng).to_world, rng.normal(0, 0.5, (*grid.shape, 3)).astype(np.float32), grid)
    points = grid.world(rng.integers(0, 4, (50, 3)) + rng.uniform(0.2, 0.8, (50, 3)))
    slopes = np.stack([(motion.forward(points + h) - motion.forward(points - h)) / 0.2 for h in 0.1 * np.eye(3)], 2)
    assert motion.frames(points)[:, :, :3] == pytest.approx(slopes, abs=1e-3)
    assert motion.frames_back(motion.forward(points))[:, :, :3] == pytest.approx(np.linalg.inv(slopes), abs=2e-3)


def test_the_field_solver_agrees_with_a_direct_solution(rng):
    grid = Grid((3, 4, 5), np.eye(4))
    roots = rng.normal(size=(60, 3, 3))
    stiffness, force, start = roots @ roots.transpose(0, 2, 1), rng.normal(size=(60, 3)), rng.normal(size=(60, 3))
    paths = [sparse.csgraph.laplacian(sparse.diags([1.0, 1.0], [-1, 1], (n, n))) for n in grid.shape]
    laplacian = sparse.kron(sparse.kronsum(sparse.kronsum(paths[2], paths[1]), paths[0]), np.eye(3))
    rough = 0.3 * laplacian + 0.1 * laplacian @ laplacian
    system = sparse.block_diag(stiffness) + rough + 0.01 * sparse.eye(180)
    springs = Springs(grid.points().reshape(-1, 3), stiffness.astype(np.float32), force.astype(np.float32))
    step = field_step(springs.on(grid), start.reshape(3, 4, 5, 3).astype(np.float32), 0.3, 0.1, 0.01, 100)
    assert step.ravel() == pytest.approx(spsolve(system.tocsc(), force.ravel() - rough @ start.ravel()), abs=1e-3)


def test_patches_find_a_small_rigid_motion_whatever_the_exposure_and_the_field_of_view(rng):
    volume = a_texture(rng, (24, 24, 24))
    turn, centre = Rotation.from_rotvec(rng.normal(0, 0.02, 3)).as_matrix(), volume.grid.centre
    true = affine(turn, centre - turn @ centre + rng.uniform(-0.6, 0.6, 3))
    target = Volume(0.6 * volume.values + 1, Grid(volume.grid.shape, true @ volume.grid.to_world))
    target.values[:, :, 15:] = np.nan
    patches = cut_patches(volume, survey(volume, (slice(0, 24),) * 3, 2)[0])
    found = fit_linear(patches, target, np.eye(4), 30, np.inf)
    assert apply_affine(found, patches.centres) == pytest.approx(apply_affine(true, patches.centres), abs=0.03)
    seen = Side(patches, target).forward(Motion.linear(found))
    assert 0.4 < np.mean(seen.known > 0) < 0.8
    assert np.median(seen.correlation[seen.known > 0]) > 0.97


def test_a_fit_to_mirrored_points_is_not_a_mirror(rng):
    points = rng.normal(0, 30, (40, 3))
    assert np.linalg.det(similarity(points, points * [-1, 1, 1], np.ones(40))) > 0


def test_no_orientation_is_far_from_a_searched_turn(rng):
    turns = Rotation.from_matrix(spread_turns(300))
    assert max((turns * one.inv()).magnitude().min() for one in Rotation.random(100, random_state=rng)) < np.radians(35)


def test_parallel_work_nests_keeps_its_order_and_passes_errors_on():
    assert in_parallel(lambda n: sum(in_parallel(abs, range(n))), range(20)) == [sum(range(n)) for n in range(20)]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda n: 1 / (n - 7), range(20))


def test_of_several_failures_the_first_is_passed_on_though_it_comes_last(monkeypatch):
    monkeypatch.setattr(compute, "THREADS", 2)
    second_failed = threading.Event()

    def first():
        assert second_failed.wait(30)
        raise KeyError

    def second():
        second_failed.set()
        raise IndexError

    with pytest.raises(KeyError):
        compute.together(first, second)


def test_a_core_that_becomes_free_joins_work_that_has_begun(monkeypatch):
    monkeypatch.setattr(compute, "THREADS", 2)
    begun, joined = threading.Event(), threading.Event()

    def nested():
        return compute.together(lambda: begun.set() or joined.wait(30), joined.set)[0]

    assert compute.together(nested, lambda: begun.wait(30)) == [True, True]
