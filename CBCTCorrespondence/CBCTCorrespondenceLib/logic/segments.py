"""Segmentations and label maps to the engine's segments and back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import slicer
import vtk
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.faults import naming
from cbct_correspondence.grid import Grid
from cbct_correspondence.limits import MAX_SEGMENTS, check_limit
from cbct_correspondence.segments import Segment, box_on, segments_in
from slicer.util import arrayFromVTKMatrix, vtkMatrixFromArray

from ..i18n import _
from .spaces import ScanSpace, extentGrid, ijkToRas, matrixOf, transformBetween
from .volumes import arrayOf, checkVolume, fill

_LABELMAP = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
_TERMINOLOGY = slicer.vtkSegment.GetTerminologyEntryTagName()


def readSegments(node: slicer.vtkMRMLNode, space: ScanSpace) -> list[Segment]:
    """The segments of a segmentation or a label map, in the engine's coordinates."""
    return _readSegmentation(node, space) if node.IsA("vtkMRMLSegmentationNode") else _readLabelMap(node, space)


def _readSegmentation(node: slicer.vtkMRMLSegmentationNode, space: ScanSpace) -> list[Segment]:
    segmentation, toScan = node.GetSegmentation(), transformBetween(node, space.volume)
    check_limit(segmentation.GetNumberOfSegments(), MAX_SEGMENTS, f"segments in {node.GetName()}")
    if segmentation.GetNumberOfSegments() and segmentation.GetSourceRepresentationName() != _LABELMAP:
        segmentation, toScan = _rasterised(node, toScan, space), vtk.vtkGeneralTransform()

    layers: dict[slicer.vtkOrientedImageData | None, dict[int, Segment]] = {None: {}}
    nothing = Segment(np.zeros((0, 0, 0), bool), Grid((0, 0, 0), space.grid.to_world))
    segments = []
    for index in range(segmentation.GetNumberOfSegments()):
        segment = segmentation.GetNthSegment(index)
        layer = segment.GetRepresentation(_LABELMAP)
        if layer not in layers:
            layers[layer] = {found.value: found for found in _readLayer(layer, toScan, space)}
        segments.append(
            replace(
                layers[layer].get(segment.GetLabelValue(), nothing),
                name=segment.GetName() or "",
                value=index + 1,
                color=segment.GetColor(),
                tags={_TERMINOLOGY: segment.GetTerminology()} if segment.HasTag(_TERMINOLOGY) else {},
            )
        )
    return segments


def _readLabelMap(node: slicer.vtkMRMLLabelMapVolumeNode, space: ScanSpace) -> list[Segment]:
    checkVolume(node)
    layer = _orientedImage(ijkToRas(node))
    layer.SetExtent(node.GetImageData().GetExtent())
    layer.GetPointData().SetScalars(node.GetImageData().GetPointData().GetScalars())
    with naming(node.GetName()):
        segments = _readLayer(layer, transformBetween(node, space.volume), space)
    table = node.GetDisplayNode() and node.GetDisplayNode().GetColorNode()
    return [_asInTable(segment, table) for segment in segments] if table else segments


def _asInTable(segment: Segment, table: slicer.vtkMRMLColorNode) -> Segment:
    color = [0.0] * 4
    if not (0 <= segment.value < table.GetNumberOfColors() and table.GetColor(segment.value, color)):
        return segment
    # Slicer's built-in tables are singletons, and would call any label 1 "tissue".
    name = None if table.GetSingletonTag() else table.GetColorName(segment.value)
    return replace(segment, name=name or segment.name, color=(color[0], color[1], color[2]))


def writeSegmentation(
    node: slicer.vtkMRMLSegmentationNode, segments: Sequence[Segment], space: ScanSpace, ids: Sequence[str] = ()
) -> None:
    """Add segments that lie on crops of the scan's grid, to a node that is in the scan's own coordinates."""
    node.SetReferenceImageGeometryParameterFromVolumeNode(space.volume)
    for index, (carried, (layer, label)) in enumerate(zip(segments, _layersOf(segments, space), strict=True)):
        segment = slicer.vtkSegment()
        segment.SetName(carried.name)
        if carried.color is not None:
            segment.SetColor(carried.color)
        for tag, value in carried.tags.items():
            segment.SetTag(tag, value)
        segment.SetLabelValue(label)
        segment.AddRepresentation(_LABELMAP, layer)
        node.GetSegmentation().AddSegment(segment, ids[index] if index < len(ids) else "")


def _layersOf(segments: Sequence[Segment], space: ScanSpace) -> list[tuple[slicer.vtkOrientedImageData, int]]:
    """Each segment's layer and its value there. They share one unless they overlap, since views draw layer by layer.

    Slicer's `CollapseBinaryLabelmaps` would go through the whole layer for each segment.
    """
    shared, firstIndex = _orientedImage(space.ijkToRas), space.volume.GetImageData().GetExtent()[::2]
    boxes = {index: box_on(space.grid, segment) for index, segment in enumerate(segments) if segment.mask.any()}
    edges = {index: np.array([(part.start, part.stop) for part in box]).T for index, box in boxes.items()}
    corners = np.vstack([*edges.values()] or [np.zeros(3, int)])
    low, layers = corners.min(0), []
    blank = np.zeros(corners.max(0) - low, np.min_scalar_type(len(segments)))
    voxels = arrayOf(fill(shared, blank, low[::-1] + firstIndex))
    for index, segment in enumerate(segments):
        layer, label = _orientedImage(space.ijkToRas), 1
        if index not in edges:
            layer.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        elif np.logical_and(place := voxels[tuple(map(slice, *(edges[index] - low)))], segment.mask).any():
            fill(layer, segment.mask.view(np.uint8), edges[index][0, ::-1] + firstIndex)
        else:
            layer, label = shared, index + 1
            np.copyto(place, label, where=segment.mask)
        layers.append((layer, label))
    return layers


def _orientedImage(imageToWorld: np.ndarray) -> slicer.vtkOrientedImageData:
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(vtkMatrixFromArray(imageToWorld))
    return image


def _readLayer(layer: slicer.vtkOrientedImageData, toScan: vtk.vtkGeneralTransform, space: ScanSpace) -> list[Segment]:
    if layer.IsEmpty() or layer.GetPointData().GetScalars() is None:
        return []
    linear = matrixOf(toScan)
    if linear is None:
        original, layer, linear = layer, slicer.vtkOrientedImageData(), np.eye(4)
        layer.DeepCopy(original)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(layer, toScan)
    imageToWorld = vtk.vtkMatrix4x4()
    layer.GetImageToWorldMatrix(imageToWorld)
    return segments_in(arrayOf(layer), extentGrid(layer, space.toEngine @ linear @ arrayFromVTKMatrix(imageToWorld)))


def _rasterised(
    node: slicer.vtkMRMLSegmentationNode, toScan: vtk.vtkGeneralTransform, space: ScanSpace
) -> slicer.vtkSegmentation:
    """A copy of surface-only segments, with label maps on the scan's grid."""
    factory = slicer.vtkSegmentationConverterFactory.GetInstance()
    if not factory.GetConverterRules():  # In slicer-core no module has registered them.
        factory.RegisterConverterRule(slicer.vtkClosedSurfaceToBinaryLabelmapConversionRule())
    copy = slicer.vtkSegmentation()
    copy.DeepCopy(node.GetSegmentation())
    copy.InvalidateNonSourceRepresentations()
    copy.ApplyNonLinearTransform(toScan)
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(vtkMatrixFromArray(space.ijkToRas), space.volume.GetImageData())
    copy.SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)
    copy.SetConversionParameter("Oversampling factor", "1")
    if not copy.CreateRepresentation(_LABELMAP):
        raise InputError(_("The segments of {name} cannot be converted to label maps").format(name=node.GetName()))
    return copy
