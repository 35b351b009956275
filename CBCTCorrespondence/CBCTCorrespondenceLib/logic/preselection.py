"""Choosing inputs for the user, where the scene leaves no doubt."""

from collections.abc import Collection
from dataclasses import replace

import slicer

from .pictures import PICTURE
from .reference import ITEM_CLASSES, Reference, scanUnder
from .result import nodesOf
from .settings import Settings

_SEGMENTATION = "vtkMRMLSegmentationNode"


def offered(scene: slicer.vtkMRMLScene, *classNames: str) -> list[slicer.vtkMRMLNode]:
    nodes = (node for className in classNames for node in nodesOf(scene, className))
    return [node for node in nodes if not (node.GetHideFromEditors() or node.GetAttribute(PICTURE))]


def preselect(settings: Settings, added: Collection[slicer.vtkMRMLNode]) -> None:
    """Place nodes that are new to the scene. A choice that the user has made, or unmade, stays."""
    scene = settings.node.GetScene()
    taken = [settings.target, *(reference.volume for reference in settings.references)]
    free = [scan for scan in scansIn(scene) if scan not in taken]
    if not settings.references and added:
        labelled = {_owner(node) for node in offered(scene, _SEGMENTATION, *ITEM_CLASSES)}
        if volume := _only([scan for scan in free if scan in labelled] or free):
            chooseReference(settings, volume)
            free.remove(volume)
            added = [*added, *free]
    else:
        settings.reference = _withBelongings(settings, settings.reference, added)
    if settings.references and settings.target is None and _only(free) in added:
        settings.target = free[0]


def chooseReference(settings: Settings, volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
    """Take a scan as the reference, with what belongs to it. Choosing the target swaps the two."""
    if volume is not None and volume is settings.target:
        settings.target = settings.reference.volume
    everything = offered(settings.node.GetScene(), _SEGMENTATION, *ITEM_CLASSES)
    settings.reference = _withBelongings(settings, Reference(volume), everything)


def _withBelongings(settings: Settings, reference: Reference, among: Collection[slicer.vtkMRMLNode]) -> Reference:
    if reference.volume is None:
        return reference
    used = {node for other in [reference, *settings.furtherReferences] for node in other.nodes}

    def belonging(className: str, mayGuess: bool) -> list[slicer.vtkMRMLNode]:
        nodes = [node for node in offered(settings.node.GetScene(), className) if node not in used]
        own = [node for node in nodes if _owner(node) is reference.volume]
        lone = _only([node for node in nodes if _owner(node) is None]) if mayGuess else None
        return [node for node in own or [lone] if node in among]

    items = [
        *belonging("vtkMRMLMarkupsNode", mayGuess=False),
        *belonging("vtkMRMLMarkupsFiducialNode", mayGuess=not reference.items),
        *belonging("vtkMRMLModelNode", mayGuess=False),
        *belonging("vtkMRMLLabelMapVolumeNode", mayGuess=False),
    ]
    return replace(
        reference,
        segmentation=reference.segmentation or _only(belonging(_SEGMENTATION, mayGuess=True)),
        items=list(dict.fromkeys([*reference.items, *items])),
    )


def scansIn(scene: slicer.vtkMRMLScene) -> list[slicer.vtkMRMLNode]:
    return [node for node in offered(scene, "vtkMRMLScalarVolumeNode") if node.GetNodeTagName() == "Volume"]


def _owner(node: slicer.vtkMRMLNode) -> slicer.vtkMRMLNode | None:
    """The scan that the node was made on or, as in "T1" and "T1_landmarks", is named after."""

    def isNamedAfter(scan: slicer.vtkMRMLNode) -> bool:
        rest = node.GetName().removeprefix(scan.GetName())
        return rest != node.GetName() and not rest[:1].isalnum()

    namesakes = filter(isNamedAfter, scansIn(node.GetScene()))
    return scanUnder(node) or max(namesakes, key=lambda scan: len(scan.GetName()), default=None)


def _only(nodes: list[slicer.vtkMRMLNode]) -> slicer.vtkMRMLNode | None:
    return nodes[0] if len(nodes) == 1 else None
