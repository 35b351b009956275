"""A synthetic patient whose change is known. In the first scan, LPS axes are the anatomical ones."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.files.images import write_image
from cbct_correspondence.files.landmarks import Landmarks, write_landmarks
from cbct_correspondence.files.seg_nrrd import write_segmentation
from cbct_correspondence.grid import Grid, affine, apply_affine
from cbct_correspondence.segments import segments_of
from cbct_correspondence.synthetic import SEGMENT_NAMES, synthetic_pair
from scipy import ndimage
from scipy.spatial.transform import Rotation


@dataclass
class Patient:
    first: sitk.Image
    labels: sitk.Image
    points: dict

    @property
    def segments(self):
        return [replace(segment, name=SEGMENT_NAMES[segment.value]) for segment in segments_of(self.labels)]

    @staticmethod
    def motion(degrees=(0, 0, 0), shift=(0, 0, 0), about=(0, 0, 0)):
        """A turn about the LPS axes, then a shift."""
        turn = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
        return affine(turn, np.add(about, shift) - turn @ about)

    @staticmethod
    def placed(image, matrix):
        """The same voxels, lying elsewhere."""
        grid = Grid.of(image)
        return Grid(grid.shape, matrix @ grid.to_world).image(sitk.GetArrayFromImage(image))

    def later(self, head, jaw=None, moving=None, seed=0):
        """Scanned again with noise, after the mandible, or the voxels `moving`, moved by `jaw` and all by `head`."""
        grid, voxels = Grid.of(self.first), sitk.GetArrayFromImage(self.first).astype(np.float32)

        def moved(array, matrix, outside):
            back = np.linalg.inv(matrix)
            transform = sitk.AffineTransform(back[:3, :3].ravel().tolist(), back[:3, 3].tolist())
            return sitk.GetArrayFromImage(sitk.Resample(grid.image(array), transform, sitk.sitkLinear, outside))

        result = moved(voxels, head, -1000)
        if jaw is not None:
            labels = sitk.GetArrayViewFromImage(self.labels)
            piece = ndimage.binary_dilation(labels == 1 if moving is None else moving) & (labels != 2)
            share = moved(piece.astype(np.float32), head @ jaw, 0)
            result = share * moved(voxels, head @ jaw, 40) + (1 - share) * moved(
                np.where(piece, 40, voxels), head, -1000
            )
        noise = 25 * np.random.default_rng(seed).standard_normal(grid.shape, np.float32)
        return grid.image((0.9 * result + noise + 100).astype(np.int16))

    def save(self, folder=Path()):
        write_image(self.first, folder / "first.nrrd")
        write_segmentation(self.segments, Grid.of(self.labels), folder / "jaws.seg.nrrd")
        write_landmarks(Landmarks.of(self.points), folder / "points.mrk.json")

    def centroid(self, value):
        index = np.argwhere(sitk.GetArrayViewFromImage(self.labels) == value).mean(0)[::-1]
        return apply_affine(Grid.of(self.labels).to_world, index)


def _patient(spacing):
    head = synthetic_pair(spacing=spacing)[0]
    level = head.landmarks["Or_L"][2]
    further = {"S": (0, -18, 16), "Po_R": (-52, 12, level), "Po_L": (52, 12, level)}
    face = np.s_[:, : round(150 / spacing), : round(160 / spacing)]
    return Patient(
        head.image[face],
        head.labels[face],
        head.landmarks | {name: np.array(at, float) for name, at in further.items()},
    )


@pytest.fixture(scope="session")
def manual():
    """The first command or block of code in the manual that starts as given."""
    text = "".join(
        (Path(__file__).parents[3] / "docs" / name).read_text("utf-8") for name in ("change.md", "studies.md")
    )

    def example(start):
        pattern = rf"```\w+\n({re.escape(start)}.*?)```|    cbct-correspondence ({re.escape(start)}[^\n]*)"
        return "".join(re.findall(pattern, text, re.S)[0])

    return example


@pytest.fixture(scope="session")
def patient():
    return _patient(1.25)


@pytest.fixture(scope="session")
def coarse_patient():
    return _patient(2.5)
