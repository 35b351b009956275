"""Large inputs, made from a case's own. Needs no numba, so that Slicer can import it."""

import numpy as np
import SimpleITK as sitk
from cbct_correspondence.grid import Grid


def sliced(labels: sitk.Image, count: int) -> sitk.Image:
    """Each label cut from right to left into `count` slabs of equal volume."""
    voxels = sitk.GetArrayFromImage(labels)
    slabs = np.zeros(voxels.shape, np.uint8)
    for number, value in enumerate(np.unique(voxels[voxels > 0])):
        across = np.nonzero(voxels == value)[2]
        edges = np.quantile(across, np.arange(1, count) / count)
        slabs[voxels == value] = number * count + np.digitize(across, edges) + 1
    return Grid.of(labels).image(slabs)


def points_in(labels: sitk.Image, count: int) -> dict[str, np.ndarray]:
    """LPS points by name, scattered through what is labelled."""
    random, indices = np.random.default_rng(0), np.argwhere(sitk.GetArrayViewFromImage(labels))[:, ::-1]
    points = Grid.of(labels).world(random.choice(indices, count) + random.uniform(-0.5, 0.5, (count, 3)))
    return {f"P{number}": point for number, point in enumerate(points, 1)}


def enlarged(image: sitk.Image, side: int) -> sitk.Image:
    """A cube of 0.2 mm voxels from the middle."""
    blank = sitk.Image([side] * 3, sitk.sitkUInt8)
    blank.SetSpacing([0.2] * 3)
    blank.SetOrigin(np.subtract(image.TransformIndexToPhysicalPoint([n // 2 for n in image.GetSize()]), side / 10))
    return sitk.Resample(image, blank, interpolator=sitk.sitkNearestNeighbor)
