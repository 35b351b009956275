"""Pictures of a result's correspondence: matching supervoxels, and the expected error over the target."""

import colorsys
from dataclasses import dataclass

import slicer

from ..i18n import _
from ..worker.values import Pictures
from .delivery import Delivery, show
from .landmarks import DOUBTFUL_MM
from .reference import link, linked
from .result import TransferResult
from .spaces import ScanSpace
from .volumes import setVoxels

PICTURE = "CBCTCorrespondence.picture"
"""The attribute of volumes that are only for looking at."""

_GOLDEN_RATIO = 0.618034  # Steps of it round the hue circle keep neighbouring values apart.


@dataclass(frozen=True)
class PictureNodes:
    referenceSupervoxels: slicer.vtkMRMLLabelMapVolumeNode
    targetSupervoxels: slicer.vtkMRMLLabelMapVolumeNode
    errorMap: slicer.vtkMRMLScalarVolumeNode


def existingPictures(result: TransferResult) -> PictureNodes | None:
    nodes = linked(result.record, "pictures")
    return PictureNodes(*nodes) if len(nodes) == 3 else None


def addPictures(result: TransferResult, pictures: Pictures) -> PictureNodes:
    references, targetNode = result.inputs()
    reference, target = ScanSpace.of(references[0].volume), ScanSpace.of(targetNode)
    with Delivery(result.record.GetScene(), result.folder) as new:
        for node, voxels, space, name in [
            (slicer.vtkMRMLLabelMapVolumeNode(), pictures.referenceSupervoxels, reference, _("Supervoxels of {scan}")),
            (slicer.vtkMRMLLabelMapVolumeNode(), pictures.targetSupervoxels, target, _("Supervoxels of {scan}")),
            (slicer.vtkMRMLScalarVolumeNode(), pictures.errorMap, target, _("Expected error in {scan} (mm)")),
        ]:
            node.SetAttribute(PICTURE, "1")
            setVoxels(node, voxels, space.fromEngine)
            show(new.add(node, name.format(scan=space.volume.GetName()), on=space.volume))
        link(result.record, "pictures", new.nodes)
        nodes = PictureNodes(*new.nodes)

        colors = new.add(_matchColors(int(pictures.referenceSupervoxels.array.max())), _("Supervoxel colours"))
        for node in (nodes.referenceSupervoxels, nodes.targetSupervoxels):
            node.GetDisplayNode().SetAndObserveColorNodeID(colors.GetID())
        display = nodes.errorMap.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileViridis.txt")
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, 2 * DOUBTFUL_MM)
    return nodes


def _matchColors(largest: int) -> slicer.vtkMRMLColorTableNode:
    table = slicer.vtkMRMLColorTableNode()
    table.SetTypeToUser()
    table.SetHideFromEditors(False)  # Or it would not be saved.
    with slicer.util.NodeModify(table):
        table.SetNumberOfColors(largest + 1)
        table.SetColor(0, "0", 0, 0, 0, 0)
        for value in range(1, largest + 1):
            hue, saturation, brightness = value * _GOLDEN_RATIO % 1, 1 - value % 3 * 0.25, 1 - value % 2 * 0.25
            table.SetColor(value, str(value), *colorsys.hsv_to_rgb(hue, saturation, brightness), 1)
    return table
