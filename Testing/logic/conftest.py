"""The logic on the real MRML scene of slicer-core, with a real worker process."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from cbct_correspondence.synthetic import synthetic_pair
from vtk.util.numpy_support import numpy_to_vtk

from CBCTCorrespondence import CBCTCorrespondenceLogic

SPACING = 2.0
FACE = np.s_[8:-8, 4:72, 4:78]
FLIP = np.array([-1.0, -1.0, 1.0])


@pytest.fixture(scope="session")
def whole_heads():
    return synthetic_pair(spacing=SPACING)


@pytest.fixture(scope="session")
def heads(whole_heads):
    """Only the faces, which hold all the labels and are matched in half the time."""
    return [replace(head, image=head.image[FACE], labels=head.labels[FACE]) for head in whole_heads]


@pytest.fixture(scope="session")
def all_scenes():
    """Dropping a scene closes it, and the worker would forget the matches that the tests share."""
    return []


@pytest.fixture
def scene(all_scenes):
    all_scenes.append(scene := slicer.vtkMRMLScene())
    scene.GetSubjectHierarchyNode()  # Desktop Slicer has one from the start.
    return scene


@pytest.fixture
def logic(scene):
    return CBCTCorrespondenceLogic(scene)


@pytest.fixture
def make(scene):
    return Maker(scene)


@pytest.fixture
def pair(make, heads):
    reference, target = make.volume(heads[0].image, "Before"), make.volume(heads[1].image, "After")
    labels = sitk.GetArrayFromImage(heads[0].labels)
    jaws = make.segmentation(reference, {"Mandible": labels == 1, "Maxilla": labels == 2})
    points = make.markups("Fiducial", {label: point * FLIP for label, point in heads[0].landmarks.items()})
    truth = np.array(list(heads[1].landmarks.values())) * FLIP
    return Pair(reference, target, jaws, points, labels, truth, sitk.GetArrayFromImage(heads[1].labels))


@dataclass
class Pair:
    reference: object
    target: object
    jaws: object
    points: object
    labels: np.ndarray
    true_points: np.ndarray  # in the target's own RAS
    true_labels: np.ndarray

    @property
    def inputs(self):
        return self.reference, self.target, self.jaws, [self.points]

    def error(self, markups):
        """The mean distance from the true points, wherever the target is displayed."""
        shown = np.zeros_like(self.true_points)
        for point, world in zip(self.true_points, shown, strict=True):
            self.target.TransformPointToWorld(point, world)
        return np.linalg.norm(slicer.util.arrayFromMarkupsControlPoints(markups, world=True) - shown, axis=1).mean()

    def mask(self, segmentation, index):
        """A segment on the target's grid, by Slicer's own export, which heeds parent transforms."""
        labels = self.target.GetScene().AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
        ids = vtk.vtkStringArray()
        ids.InsertNextValue(segmentation.GetSegmentation().GetNthSegmentID(index))
        export = slicer.vtkSlicerSegmentationsModuleLogic.ExportSegmentsToLabelmapNode
        assert export(segmentation, ids, labels, self.target, slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY)
        return slicer.util.arrayFromVolume(labels) > 0

    def dice(self, mask, value=1):
        return 2 * (mask & (self.true_labels == value)).sum() / (mask.sum() + (self.true_labels == value).sum())


@dataclass
class Maker:
    """Builds inputs with Slicer's own calls, and none of the logic's."""

    scene: object

    def volume(self, image, name, kind="Scalar"):
        node = self.scene.AddNewNodeByClass(f"vtkMRML{kind}VolumeNode", name)
        slicer.util.updateVolumeFromArray(node, sitk.GetArrayFromImage(image))
        node.SetSpacing(image.GetSpacing())
        node.SetOrigin(image.GetOrigin() * FLIP)
        node.SetIJKToRASDirections((np.reshape(image.GetDirection(), (3, 3)) * FLIP[:, None]).tolist())
        return node

    def segmentation(self, volume, masks):
        node = self.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Jaws")
        node.CreateDefaultDisplayNodes()
        matrix = vtk.vtkMatrix4x4()
        volume.GetIJKToRASMatrix(matrix)
        for index, (name, mask) in enumerate(masks.items()):
            image, segment = slicer.vtkOrientedImageData(), slicer.vtkSegment()
            image.SetImageToWorldMatrix(matrix)
            if mask.any():
                low, high = np.argwhere(mask).min(0), np.argwhere(mask).max(0)
                image.SetExtent(np.column_stack([low, high])[::-1].ravel().tolist())
                box = tuple(map(slice, low, high + 1))
                image.GetPointData().SetScalars(numpy_to_vtk(mask[box].ravel().astype(np.uint8), deep=True))
            segment.SetName(name)
            segment.SetColor(0.1 * index, 0.5, 0.9)
            segment.AddRepresentation("Binary labelmap", image)
            node.GetSegmentation().AddSegment(segment, f"id-{name}")
        return node

    def markups(self, kind, points):
        node = self.scene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node", f"My {kind}")
        node.CreateDefaultDisplayNodes()
        for label, point in points.items():
            node.AddControlPoint(point, label)
        return node

    def turn(self, degrees, shift=(30, -20, 10)):
        turn = vtk.vtkTransform()
        turn.Translate(shift)
        turn.RotateWXYZ(degrees, 1, 0.4, 0.2)
        node = self.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        node.SetMatrixTransformToParent(turn.GetMatrix())
        return node

    def bend(self):
        corners = np.array(np.meshgrid(*[[-100.0, 0.0, 100.0]] * 3)).reshape(3, -1).T
        moved = corners + np.random.default_rng(0).normal(0, 4, corners.shape) + (20, 0, -15)
        spline = vtk.vtkThinPlateSplineTransform()
        spline.SetBasisToR()
        spline.SetSourceLandmarks(vtk.vtkPoints(data=numpy_to_vtk(corners, deep=True)))
        spline.SetTargetLandmarks(vtk.vtkPoints(data=numpy_to_vtk(moved, deep=True)))
        node = self.scene.AddNewNodeByClass("vtkMRMLTransformNode")
        node.SetAndObserveTransformFromParent(spline)
        return node
