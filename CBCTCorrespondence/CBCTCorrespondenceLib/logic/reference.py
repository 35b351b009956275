"""A reference: a scan with the things to carry from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import slicer
from cbct_correspondence.errors import InputError

from ..i18n import _
from .spaces import ScanSpace
from .volumes import checkVolume

ITEM_CLASSES = ("vtkMRMLMarkupsNode", "vtkMRMLModelNode", "vtkMRMLLabelMapVolumeNode")

SCAN_ROLE = "CBCTCorrespondence.scan"
"""The node reference from something that we made to the scan that it lies on."""

_COUNT = "CBCTCorrespondence.referenceCount"


@dataclass(frozen=True)
class Reference:
    volume: slicer.vtkMRMLScalarVolumeNode
    segmentation: slicer.vtkMRMLSegmentationNode | None = None
    items: Sequence[slicer.vtkMRMLNode] = ()  # markups, models and label maps
    guides: Sequence[slicer.vtkMRMLNode] = ()  # segments that steer the matching when none are carried

    def itemsOf(self, className: str) -> list[slicer.vtkMRMLNode]:
        return [item for item in self.items if item.IsA(className)]

    @property
    def segmentHolders(self) -> list[slicer.vtkMRMLNode]:
        return [*filter(None, [self.segmentation]), *self.itemsOf("vtkMRMLLabelMapVolumeNode")]

    @property
    def nodes(self) -> list[slicer.vtkMRMLNode]:
        return [self.volume, *filter(None, [self.segmentation]), *self.items]

    def madeElsewhere(self, on: slicer.vtkMRMLNode | None = None) -> str | None:
        """A sentence on the first thing to carry that was made on another scan, or on that one in particular."""
        for node in self.nodes[1:]:
            if (scan := scanUnder(node)) not in (None, self.volume) and on in (None, scan):
                message = _("{name} was made on {scan}, not on the reference {reference}.")
                return message.format(name=node.GetName(), scan=scan.GetName(), reference=self.volume.GetName())
        return None

    def check(self, scene: slicer.vtkMRMLScene) -> None:
        checkScan(scene, self.volume, _("The reference"))
        if self.segmentation is not None:
            _checkNode(scene, self.segmentation, ["vtkMRMLSegmentationNode"], _("The segmentation"))
        for item in self.items:
            _checkNode(scene, item, ITEM_CLASSES, _("Each thing to carry"))


def checkScan(scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLNode, role: str) -> None:
    _checkNode(scene, volume, ["vtkMRMLScalarVolumeNode"], role)
    if volume.IsA("vtkMRMLLabelMapVolumeNode"):
        raise InputError(_("{role} must be a scan, but {name} is a label map").format(role=role, name=volume.GetName()))
    checkVolume(volume)


def checkUnchanged(
    scene: slicer.vtkMRMLScene, scans: Sequence[ScanSpace], others: Sequence[slicer.vtkMRMLNode] = ()
) -> None:
    """After a run, whose results would not fit inputs that have gone or moved meanwhile."""
    for node in [*(space.volume for space in scans), *others]:
        if not scene.IsNodePresent(node):
            raise InputError(_("{name} was removed from the scene during the run").format(name=node.GetName()))
    for space in scans:
        if not space.isCurrent:
            raise InputError(_("{name} was moved or resampled during the run").format(name=space.volume.GetName()))


def _checkNode(scene: slicer.vtkMRMLScene, node: object, classes: Sequence[str], role: str) -> None:
    if not (isinstance(node, slicer.vtkMRMLNode) and any(node.IsA(name) for name in classes)):
        message = _("{role} must be a {expected}, not {given}")
        raise InputError(message.format(role=role, expected=" or ".join(classes), given=type(node).__name__))
    if not scene.IsNodePresent(node):
        raise InputError(_("{name} is not in the scene").format(name=node.GetName()))


def scanUnder(node: slicer.vtkMRMLNode) -> slicer.vtkMRMLNode | None:
    """The scan that we put the node on, or that it was segmented from."""
    geometryRole = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
    scan = node.GetNodeReference(SCAN_ROLE) or node.GetNodeReference(geometryRole)
    return scan if scan and not scan.IsA("vtkMRMLLabelMapVolumeNode") else None


def linked(holder: slicer.vtkMRMLNode, role: str) -> list[slicer.vtkMRMLNode]:
    nodes = (holder.GetNthNodeReference(role, index) for index in range(holder.GetNumberOfNodeReferences(role)))
    return [node for node in nodes if node is not None]


def link(holder: slicer.vtkMRMLNode, role: str, nodes: Sequence[slicer.vtkMRMLNode | None]) -> None:
    with slicer.util.NodeModify(holder):
        holder.RemoveNodeReferenceIDs(role)
        for node in filter(None, nodes):
            holder.AddNodeReferenceID(role, node.GetID())


def storeReferences(holder: slicer.vtkMRMLNode, references: Sequence[Reference]) -> None:
    """As node references, which the scene keeps right through deleting, saving and importing."""
    with slicer.util.NodeModify(holder):
        for index in range(max(len(references), _storedCount(holder))):
            reference = references[index] if index < len(references) else Reference(None)
            link(holder, f"reference{index}", [reference.volume])
            link(holder, f"segmentation{index}", [reference.segmentation])
            link(holder, f"items{index}", reference.items)
            link(holder, f"guides{index}", reference.guides)
        holder.SetAttribute(_COUNT, str(len(references)))


def storedReferences(holder: slicer.vtkMRMLNode) -> list[Reference]:
    """A scan that has been deleted comes back as None."""
    return [
        Reference(
            holder.GetNodeReference(f"reference{index}"),
            holder.GetNodeReference(f"segmentation{index}"),
            linked(holder, f"items{index}"),
            linked(holder, f"guides{index}"),
        )
        for index in range(_storedCount(holder))
    ]


def _storedCount(holder: slicer.vtkMRMLNode) -> int:
    return int(holder.GetAttribute(_COUNT) or 0)
