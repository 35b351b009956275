"""A reference in the scene to a template folder and back."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.template import open_template, save_template
from cbct_correspondence.grid import apply_affine

from ..i18n import _
from .delivery import Delivery, show
from .reference import Reference
from .segments import readSegments
from .shapes import pointsOnReference, shapeOf
from .spaces import RAS_TO_LPS, ScanSpace
from .volumes import scanOf


def saveTemplate(scene: slicer.vtkMRMLScene, reference: Reference, folder: Path, overwrite: bool) -> None:
    """Everything is saved as it is displayed. Label maps become segments."""
    reference.check(scene)
    if models := reference.itemsOf("vtkMRMLModelNode"):
        message = _("A template holds no models: leave out {name}, or convert it to a segment")
        raise InputError(message.format(name=models[0].GetName()))
    if len(reference.nodes) == 1:
        raise InputError(_("A template needs segments or markups"))
    space = ScanSpace.of(reference.volume)
    segments = [segment for holder in reference.segmentHolders for segment in readSegments(holder, space)]
    segments = [replace(segment, value=value) for value, segment in enumerate(segments, 1)]
    with tempfile.TemporaryDirectory() as scratch:
        files = _MarkupsFiles()
        markups = [files.write(node, space, Path(scratch)) for node in reference.itemsOf("vtkMRMLMarkupsNode")]
        save_template(folder, space.grid.image(scanOf(space).array), segments, markups, replace=overwrite)


def loadTemplate(scene: slicer.vtkMRMLScene, folder: Path) -> Reference:
    """The nodes are not tied to the template's files, so saving the scene cannot overwrite those."""
    template, name, files = open_template(folder), folder.resolve().name, _MarkupsFiles()
    with Delivery(scene, _("Template {name}").format(name=name)) as new:
        volume = new.add(slicer.vtkMRMLScalarVolumeNode(), scene.GenerateUniqueName(name))
        _read(volume, slicer.vtkMRMLVolumeArchetypeStorageNode(), template.scan)
        segmentation = None
        if template.segments:
            segmentation = new.add(slicer.vtkMRMLSegmentationNode(), _("Segments"), on=volume)
            _read(segmentation, slicer.vtkMRMLSegmentationStorageNode(), template.segments)
            segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        markups = []
        for title, path in template.markups.items():
            loaded = files.read(path)
            markups.append(loaded.NewInstance())
            markups[-1].CopyContent(loaded)
            show(new.add(markups[-1], title, on=volume), like=loaded)
    return Reference(volume, segmentation, markups)


def _read(node: slicer.vtkMRMLStorableNode, storage: slicer.vtkMRMLStorageNode, path: Path) -> None:
    storage.SetFileName(str(path))
    if not storage.ReadData(node):
        raise InputError(_("{path}: cannot be read").format(path=path))
    show(node)


class _MarkupsFiles:
    """Slicer's reader and writer of markups, in a scene of their own so that they leave nothing in the user's."""

    def __init__(self) -> None:
        self._scene, self._logic = slicer.vtkMRMLScene(), slicer.vtkSlicerMarkupsLogic()
        self._scene.AddNode(slicer.vtkMRMLSelectionNode())
        self._logic.SetMRMLScene(self._scene)

    def read(self, path: Path) -> slicer.vtkMRMLMarkupsNode:
        if not (nodeId := self._logic.LoadMarkupsFromJson(str(path))):
            raise InputError(_("{path}: cannot be read").format(path=path))
        return self._scene.GetNodeByID(nodeId)

    def write(self, original: slicer.vtkMRMLMarkupsNode, space: ScanSpace, folder: Path) -> Path:
        shape = shapeOf(original)
        points = apply_affine(RAS_TO_LPS, pointsOnReference(shape, space))
        node = self._scene.AddNode(shape.moved(points, np.ones(len(points), bool)))
        node.SetName(self._scene.GenerateUniqueName(re.sub(r'[\\/:*?"<>|]', "_", original.GetName())))
        show(node, like=original)
        path = folder / f"{node.GetName()}.mrk.json"
        node.AddDefaultStorageNode(str(path))
        if not node.GetStorageNode().WriteData(node):
            raise InputError(_("{path}: cannot be written").format(path=path))
        return path
