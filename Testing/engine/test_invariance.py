"""The same anatomy gives the same answer however it is stored. Each way of storing is applied to both scans."""

from dataclasses import dataclass

import cbct_correspondence as cc
import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.grid import Grid, affine, apply_affine
from cbct_correspondence.synthetic import synthetic_pair
from scipy.spatial.transform import Rotation

TOLERANCE_MM = 0.2
FACE = np.s_[16:-16, 8:144, 8:156]


@dataclass
class Pair:
    """Two scans, and what they give as they are."""

    reference: sitk.Image
    target: sitk.Image
    labels: sitk.Image
    points: np.ndarray

    def __post_init__(self):
        self.correspondence = cc.match(self.reference, self.target, labels=self.labels)
        self.found = self.correspondence.transfer_points(self.points)

    def difference(self, reference, target, labels=None, here=None, there=None):
        """The landmarks' mean distance from `found`. The scans may have been moved by `here` and `there`."""
        here, there = (np.eye(4) if matrix is None else matrix for matrix in (here, there))
        other = cc.match(reference, target, labels=placed(self.labels if labels is None else labels, here))
        assert other.verdict == self.correspondence.verdict
        found = other.transfer_points(apply_affine(here, self.points))
        return np.linalg.norm(found - apply_affine(there, self.found), axis=1).mean()

    def difference_when_stored(self, store):
        random = np.random.default_rng(0)
        return self.difference(store(self.reference, random), store(self.target, random))


@pytest.fixture(scope="module")
def pair():
    reference, target = synthetic_pair(seed=1)
    points, truth = (np.array(list(head.landmarks.values())) for head in (reference, target))
    pair = Pair(reference.image[FACE], target.image[FACE], reference.labels[FACE], points)
    assert np.linalg.norm(pair.found - truth, axis=1).mean() < 1
    return pair


def placed(image, matrix):
    grid = Grid.of(image)
    return Grid(grid.shape, matrix @ grid.to_world).image(sitk.GetArrayFromImage(image))


def resampled(image, axes, interpolator=sitk.sitkBSpline, fill=None):
    """On a grid with these voxel edges as columns, large enough for all of the image. Its corners hold air."""
    corners = Grid.of(image).corners() @ np.linalg.inv(axes).T
    size = np.rint(np.ptp(corners, axis=0)).astype(int)
    grid = Grid(tuple(size[::-1].tolist()), affine(axes, axes @ (corners.min(0) + 0.5)))
    fill = np.percentile(sitk.GetArrayViewFromImage(image), 1) if fill is None else fill
    blank = grid.image(np.zeros(grid.shape, np.uint8))
    return sitk.Resample(image, blank, sitk.Transform(), interpolator, float(fill))


def turn(random, degrees):
    axis = random.standard_normal(3)
    return Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True).as_matrix()


def with_values(convert):
    def store(image, random):
        return Grid.of(image).image(convert(sitk.GetArrayFromImage(image).astype(np.float32), random))

    return store


def stretched(voxels, top):
    return (voxels - voxels.min()) * (top / np.ptp(voxels))


def windowed(voxels, _):
    """As an export for viewing: the brightest of the teeth saturate."""
    return np.rint(stretched(voxels.clip(*np.percentile(voxels, [1, 99.8])), 255)).astype(np.uint8)


def with_strays(voxels, random):
    voxels.flat[random.integers(voxels.size, size=300)] = np.resize([np.nan, np.inf, -np.inf], 300)
    return voxels


def with_fillings(metal):
    return with_values(lambda voxels, _: np.where(voxels > np.percentile(voxels, 99.8), metal, voxels).astype(np.int16))


def in_a_cylinder(padding):
    def convert(voxels, _):
        y, x = np.meshgrid(*(np.linspace(-1, 1, count) for count in voxels.shape[1:]), indexing="ij")
        return np.where(np.hypot(x, y) < 1.15, voxels, padding)

    return with_values(convert)


GRIDS = {
    "RAS": lambda image, _: sitk.DICOMOrient(image, "RAS"),
    "LAS": lambda image, _: sitk.DICOMOrient(image, "LAS"),
    "PIR": lambda image, _: sitk.DICOMOrient(image, "PIR"),
    "oblique": lambda image, random: resampled(image, turn(random, 20)),
    "uneven": lambda image, random: resampled(image, np.diag(random.permutation([0.7, 0.9, 1.2]))),
    "sheared": lambda image, _: resampled(image, np.array([[1, 0, 0], [0, 0.94, 0], [0, -0.34, 1]])),
}
GREY_SCALES = {
    "unsigned": with_values(lambda voxels, _: np.rint(stretched(voxels, 65535)).astype(np.uint16)),
    "8-bit": with_values(windowed),
    "0 to 1": with_values(lambda voxels, _: stretched(voxels.astype(np.float64), 1)),
    "NaNs and infinities": with_values(with_strays),
}


@pytest.mark.parametrize("name", GRIDS)
def test_the_grid_does_not_matter(pair, name):
    assert pair.difference_when_stored(GRIDS[name]) < TOLERANCE_MM


@pytest.mark.parametrize("name", GREY_SCALES)
def test_the_grey_scale_does_not_matter(pair, name):
    assert pair.difference_when_stored(GREY_SCALES[name]) < TOLERANCE_MM


@pytest.mark.parametrize(("degrees", "distance"), [(0, 5000), (35, 100)], ids=["far origin", "oblique directions"])
def test_where_the_header_puts_a_scan_does_not_matter(pair, degrees, distance):
    random = np.random.default_rng(0)
    here, there = (affine(turn(random, degrees), distance * random.standard_normal(3)) for _ in range(2))
    scans = placed(pair.reference, here), placed(pair.target, there)
    assert pair.difference(*scans, here=here, there=there) < TOLERANCE_MM


def test_metal_does_not_matter(pair):
    assert pair.difference_when_stored(with_fillings(30_000)) < TOLERANCE_MM


@pytest.mark.parametrize("padding", [-3024, np.nan])
def test_padding_around_the_field_of_view_does_not_matter(pair, padding):
    assert pair.difference_when_stored(in_a_cylinder(padding)) < TOLERANCE_MM


def test_padding_below_air_that_the_scanner_clipped_is_not_taken_for_air(pair):
    """Some scanners give all air one value. Here it outnumbers tissue that is too noisy to make a sharp peak."""

    def clipped(voxels, random):
        tissue = 0.4 * (voxels + 1000) + 60 * random.standard_normal(voxels.shape, np.float32)
        return np.pad(np.where(voxels > -800, tissue.clip(0), 0), [(0, 0), (50, 50), (50, 50)])

    scan = sitk.GetImageFromArray(clipped(sitk.GetArrayFromImage(pair.reference), np.random.default_rng(0)))
    plain, padded = (cc.prepare(image).pyramid()[2].values for image in (scan, in_a_cylinder(-3024)(scan, None)))
    np.testing.assert_allclose(padded, plain, atol=0.02)


def test_the_labels_grid_does_not_matter(pair):
    axes = turn(np.random.default_rng(0), 30) * [0.5, -0.6, 0.7]
    labels = resampled(pair.labels, axes, sitk.sitkNearestNeighbor, fill=0)
    assert pair.difference(pair.reference, pair.target, labels) < TOLERANCE_MM
    ours, theirs = (sitk.GetArrayFromImage(pair.correspondence.transfer_labels(one)) for one in (labels, pair.labels))
    assert 2 * np.sum((ours == theirs) & (ours > 0)) / (np.sum(ours > 0) + np.sum(theirs > 0)) > 0.95
