"""Pictures of a result's correspondence: matching supervoxels, the expected error, and what has no counterpart."""

import colorsys
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer

from ..i18n import _
from ..worker.values import Pictures, UnmatchedPlace
from .delivery import Delivery, show
from .landmarks import DOUBTFUL_MM
from .reference import link, linked
from .result import TransferResult
from .spaces import ScanSpace
from .volumes import setVoxels

PICTURE = "CBCTCorrespondence.picture"
"""The attribute of volumes that are only for looking at."""

_PLACES = "CBCTCorrespondence.unmatchedPlaces"
_GOLDEN_RATIO = 0.618034  # Steps of it round the hue circle keep neighbouring values apart.


@dataclass(frozen=True)
class PictureNodes:
    referenceSupervoxels: slicer.vtkMRMLLabelMapVolumeNode
    targetSupervoxels: slicer.vtkMRMLLabelMapVolumeNode
    errorMap: slicer.vtkMRMLScalarVolumeNode
    noCounterpart: slicer.vtkMRMLLabelMapVolumeNode  # 1: only in the target; 2: only in the reference

    @property
    def places(self) -> list[UnmatchedPlace]:
        """The largest pieces of `noCounterpart`, with points in the target's own coordinates."""
        return [UnmatchedPlace(*place) for place in json.loads(self.noCounterpart.GetAttribute(_PLACES))]


def existingPictures(result: TransferResult) -> PictureNodes | None:
    nodes = linked(result.record, "pictures")
    return PictureNodes(*nodes) if len(nodes) == 4 else None


def addPictures(result: TransferResult, pictures: Pictures) -> PictureNodes:
    references, targetNode = result.inputs()
    reference, target = ScanSpace.of(references[0].volume), ScanSpace.of(targetNode)
    with Delivery(result.record.GetScene(), result.folder) as new:
        for node, voxels, space, name in [
            (slicer.vtkMRMLLabelMapVolumeNode(), pictures.referenceSupervoxels, reference, _("Supervoxels of {scan}")),
            (slicer.vtkMRMLLabelMapVolumeNode(), pictures.targetSupervoxels, target, _("Supervoxels of {scan}")),
            (slicer.vtkMRMLScalarVolumeNode(), pictures.errorMap, target, _("Expected error in {scan} (mm)")),
            (slicer.vtkMRMLLabelMapVolumeNode(), pictures.noCounterpart, target, _("No counterpart in {scan}")),
        ]:
            node.SetAttribute(PICTURE, "1")
            setVoxels(node, voxels, space.fromEngine)
            show(new.add(node, name.format(scan=space.volume.GetName()), on=space.volume))
        link(result.record, "pictures", new.nodes)
        nodes = PictureNodes(*new.nodes)

        colors = new.add(_matchColors(int(pictures.referenceSupervoxels.array.max())), _("Supervoxel colours"))
        for node in (nodes.referenceSupervoxels, nodes.targetSupervoxels):
            node.GetDisplayNode().SetAndObserveColorNodeID(colors.GetID())
        kinds = [(_("Only in the target"), (1.0, 0.1, 0.8)), (_("Only in the reference"), (0.0, 0.9, 1.0))]
        colors = new.add(_colorTable(kinds), _("No counterpart colours"))
        nodes.noCounterpart.GetDisplayNode().SetAndObserveColorNodeID(colors.GetID())
        places = [
            (each.onlyInTarget, each.volumeMm3, target.pointsFromEngine(np.array(each.point)).tolist())
            for each in pictures.places
        ]
        nodes.noCounterpart.SetAttribute(_PLACES, json.dumps(places))
        display = nodes.errorMap.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileViridis.txt")
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, 2 * DOUBTFUL_MM)
    return nodes


def _matchColors(largest: int) -> slicer.vtkMRMLColorTableNode:
    def color(value: int) -> tuple[float, float, float]:
        return colorsys.hsv_to_rgb(value * _GOLDEN_RATIO % 1, 1 - value % 3 * 0.25, 1 - value % 2 * 0.25)

    return _colorTable([(str(value), color(value)) for value in range(1, largest + 1)])


def _colorTable(entries: Sequence[tuple[str, tuple[float, float, float]]]) -> slicer.vtkMRMLColorTableNode:
    """Names and colours for the values from 1 on."""
    table = slicer.vtkMRMLColorTableNode()
    table.SetTypeToUser()
    table.SetHideFromEditors(False)  # Or it would not be saved.
    with slicer.util.NodeModify(table):
        table.SetNumberOfColors(len(entries) + 1)
        table.SetColor(0, "0", 0, 0, 0, 0)
        for value, (name, color) in enumerate(entries, 1):
            table.SetColor(value, name, *color, 1)
    return table
