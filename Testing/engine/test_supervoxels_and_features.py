import math
from dataclasses import replace

import numpy as np
import pytest
from cbct_correspondence.calibration import TISSUE_THRESHOLD
from cbct_correspondence.features import Describer, FeatureSettings, geodesic_distances
from cbct_correspondence.grid import Grid, affine
from cbct_correspondence.matching import LeafIndex
from cbct_correspondence.supervoxels import describe_regions, slic
from cbct_correspondence.volume import Volume
from cbct_correspondence.working import Pyramid
from scipy import ndimage
from skimage import segmentation


def a_volume(values):
    return Volume(np.ascontiguousarray(values, np.float32), Grid(values.shape, affine(2 * np.eye(3), 0)))


def described(volume, labels, **settings):
    regions = describe_regions(volume, np.ascontiguousarray(labels, np.int32), 7)
    return Describer(Pyramid({2: volume}, 1.0), regions, replace(FeatureSettings(shells=()), **settings))


def test_slic_is_as_compact_and_follows_edges_as_well_as_scikit_images():
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 40, 40)), 3)
    values = 1 + 2 * ndimage.gaussian_filter((blobs > 0).astype(float), 0.5)
    ours = slic(a_volume(values), 8).labels
    # It scales grey to 0..1, so a compactness of 1 / range is our 1.
    options = {"compactness": 1 / np.ptp(values), "max_num_iter": 3, "enforce_connectivity": False}
    theirs = segmentation.slic(values, 1000, channel_axis=None, start_label=0, **options)

    def spread(labels, quantity):
        return np.mean((quantity - ndimage.mean(quantity, labels, np.arange(labels.max() + 1))[labels]) ** 2)

    assert len(np.unique(ours)) == pytest.approx(len(np.unique(theirs)), rel=0.05)
    assert spread(ours, values) < 1.1 * spread(theirs, values)
    ours_wide, theirs_wide = (sum(spread(own, axis) for axis in np.indices(values.shape)) for own in (ours, theirs))
    assert ours_wide < 1.1 * theirs_wide


def test_supervoxels_cover_all_tissue_and_nothing_else():
    values = np.random.default_rng(0).uniform(0, 3, (12, 13, 14))
    values[:2] = np.nan
    regions = slic(a_volume(values), 7)
    assert np.array_equal(regions.labels >= 0, values > TISSUE_THRESHOLD)
    assert np.unique(regions.labels).tolist() == list(range(-1, len(regions)))
    assert regions.centres[5] == pytest.approx(2 * np.argwhere(regions.labels == 5).mean(0)[::-1])


def test_neighbours_are_the_supervoxels_that_touch():
    labels = np.random.default_rng(0).integers(-1, 60, (3, 4, 5))
    regions = described(a_volume(np.ones(labels.shape)), labels).supervoxels
    sides = [np.moveaxis(regions.labels, axis, 0) for axis in range(3)]
    pairs = {tuple(sorted(pair)) for side in sides for pair in zip(side[1:].flat, side[:-1].flat, strict=True)}
    assert sorted(map(tuple, regions.neighbours)) == sorted(pair for pair in pairs if 0 <= pair[0] < pair[1])


def three_slabs(**settings):
    """Along x: air, soft tissue, half soft tissue and half bone, bone."""
    values = np.broadcast_to(np.repeat([0, 1.1, 1.1, 3.1], 4), (4, 4, 16)).copy()
    values[:2, :, 8:12] = 3.1
    return described(a_volume(values), np.broadcast_to(np.repeat([-1, 0, 1, 2], 4), values.shape), **settings)


def test_appearance_is_a_histogram_and_the_mean_of_the_neighbours():
    describer = three_slabs()
    features = describer.features(np.arange(3))
    assert features[:, [5, 15, 25, 35]].tolist() == [[1, 0, 0.5, 0.5], [0.5, 0.5, 0.5, 0.5], [0, 1, 0.5, 0.5]]
    assert features.sum(1).tolist() == [2, 2, 2]
    assert describer.covered.tolist() == [1, 2]


def test_unsigned_context_is_the_chi_squared_distance_and_unknown_outside_the_scan():
    describer = three_slabs(appearance=False, chi_squared_samples=200, chi_squared_cube=40)
    places = describer.supervoxels.centres[0] + describer.settings.cube_offsets
    expected = np.array([2, 0, (0.25 / 1.5 + 0.25 / 0.5) / 2, 1])[
        np.rint(places[:, 0] / 2).astype(int).clip(0, 15) // 4
    ]
    expected[~describer.supervoxels.grid.contains(places)] = np.nan
    assert len(np.unique(expected)) > 3
    assert describer.features(np.array([0]))[0] == pytest.approx(expected, abs=1e-6, nan_ok=True)


def test_signed_context_reads_the_grey_value_at_turned_offsets():
    ramp = np.broadcast_to(np.arange(20) / 10, (20, 20, 20))  # 0.05 a mm along x
    describer = described(a_volume(ramp), np.zeros(ramp.shape), appearance=False, shells=((6, 2, 12),))
    offsets, turn = describer.settings.shell_offsets[0], np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1.0]])
    assert describer.features(np.array([0]))[0] == pytest.approx(0.05 * (19 + offsets[:, 0]), abs=1e-5)
    assert describer.features(np.array([0]), turn)[0] == pytest.approx(0.05 * (19 - offsets[:, 1]), abs=1e-5)


def test_the_geodesic_coordinate_is_the_shortest_path_to_the_background():
    appearance, edges = np.array([[0.0], [2], [3], [0], [0]]), np.array([[0, 1], [1, 2], [0, 3], [2, 3]])
    first, second = math.exp(-2 / 3), math.exp(-1 / 3)
    expected = [0, first, min(first + second, 1 + math.exp(-1)), 1, np.nan]
    assert geodesic_distances(appearance, edges, np.array([0])) == pytest.approx(expected, nan_ok=True)
    assert three_slabs(geodesic=True).features(np.arange(3))[:, -1] == pytest.approx(np.arange(3) / math.e)


def test_a_scan_with_no_background_has_no_geodesic_coordinate():
    describer = described(a_volume(np.ones((4, 4, 4))), np.zeros((4, 4, 4)), geodesic=True)
    assert np.isnan(describer.features(np.array([0]))[0, -1])


def test_affinity_is_the_share_of_trees_with_a_common_leaf():
    random, first_leaves = np.random.default_rng(0), 5 * np.arange(9)[:, None]
    known, sought = ((random.integers(5, size=(9, n)) + first_leaves).astype(np.int32) for n in (40, 25))
    found, affinities = LeafIndex.of(known, 45, np.zeros((40, 3))).best(sought, 3)
    every = (sought[:, :, None] == known[:, None]).mean(0)
    assert affinities == pytest.approx(np.sort(every)[:, :-4:-1])
    assert affinities == pytest.approx(np.take_along_axis(every, found, 1))
