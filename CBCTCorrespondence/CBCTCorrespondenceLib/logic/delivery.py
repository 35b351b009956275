"""Adding new nodes to the scene: in one folder, and all of them or none."""

from collections.abc import Iterable
from types import TracebackType
from typing import Self

import slicer

from .reference import SCAN_ROLE


class Delivery:
    """A context that takes everything it has added out again if its block fails."""

    def __init__(self, scene: slicer.vtkMRMLScene, folder: str | int) -> None:
        """`folder` is a subject hierarchy item, or the name for a new one."""
        self.scene, self._hierarchy = scene, scene.GetSubjectHierarchyNode()
        self._ownsFolder = isinstance(folder, str)
        if self._ownsFolder:
            name = self._hierarchy.GenerateUniqueItemName(folder)
            folder = self._hierarchy.CreateFolderItem(self._hierarchy.GetSceneItemID(), name)
        self.folder = folder
        self.nodes: list[slicer.vtkMRMLNode] = []

    @property
    def folderName(self) -> str:
        return self._hierarchy.GetItemName(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            return
        remove(self.scene, reversed(self.nodes))
        if self._ownsFolder:
            self._hierarchy.RemoveItem(self.folder)

    def add(
        self, node: slicer.vtkMRMLNode, name: str, on: slicer.vtkMRMLVolumeNode | None = None
    ) -> slicer.vtkMRMLNode:
        """`on` is the scan in whose own coordinates the node is."""
        node.SetName(name)
        self.nodes.append(self.scene.AddNode(node))
        self._hierarchy.CreateItem(self.folder, node)  # Moves the item, if Slicer has made one already.
        if on is not None:
            node.SetAndObserveTransformNodeID(on.GetTransformNodeID())
            node.SetNodeReferenceID(SCAN_ROLE, on.GetID())
        return node


def remove(scene: slicer.vtkMRMLScene, nodes: Iterable[slicer.vtkMRMLNode]) -> None:
    """Each before its display and storage nodes: Slicer logs an error for markups that lose their display."""
    for node in nodes:
        shown = node.IsA("vtkMRMLDisplayableNode") and node.GetDisplayNode()
        for owned in [node, shown, node.IsA("vtkMRMLStorableNode") and node.GetStorageNode()]:
            if owned and scene.IsNodePresent(owned):
                scene.RemoveNode(owned)


def show(node: slicer.vtkMRMLDisplayableNode, like: slicer.vtkMRMLDisplayableNode | None = None) -> None:
    """Make the node visible in all views, with the looks of another."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        if like is not None and like.GetDisplayNode():
            display.CopyContent(like.GetDisplayNode())
            display.RemoveAllViewNodeIDs()
            for name in display.GetAttributeNames():  # What modules have noted there is about the original.
                display.RemoveAttribute(name)
        display.SetVisibility(True)
