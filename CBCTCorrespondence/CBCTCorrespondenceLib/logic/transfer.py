"""One transfer: nodes to a request for the worker, and its outcome to new nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import slicer
from cbct_correspondence.errors import InputError
from cbct_correspondence.grid import apply_affine
from cbct_correspondence.segments import Segment, paint

from ..i18n import _
from ..worker.values import Outcome, Request, Source, Voxels
from .delivery import Delivery, show
from .forests import factsOf
from .landmarks import Key, LandmarkRows
from .reference import Reference, checkScan, checkUnchanged, link, storeReferences
from .result import TransferResult
from .segments import readSegments, writeSegmentation
from .shapes import POINT_LIST, Shape, pointsOnReference, shapeOf
from .spaces import ScanSpace
from .steps import log
from .transforms import chain
from .volumes import arrayOf, lend, setVoxels

_LABEL_MAP = "vtkMRMLLabelMapVolumeNode"


class Transfer:
    """Reads its inputs when it is made. `corrections` are landmarks in the target's own coordinates."""

    def __init__(
        self,
        scene: slicer.vtkMRMLScene,
        references: Sequence[Reference],
        target: slicer.vtkMRMLScalarVolumeNode,
        forest: str | Path | None = None,
        corrections: Mapping[Key, np.ndarray] | None = None,
    ) -> None:
        _check(scene, references, target, forest)
        self._scene, self._target = scene, ScanSpace.of(target)
        self._references = references = [_withGuides(scene, reference, target) for reference in references]
        self._spaces = [ScanSpace.of(reference.volume) for reference in references]
        self._landmarks = LandmarkRows([each.itemsOf(POINT_LIST) for each in references], self._spaces)
        self._shapes = list(_shapes(references))
        self._holders = list(_holders(references))
        rows = self._landmarks.rows
        self.request = Request(
            [self._source(index) for index in range(len(references))],
            lend(self._target),
            str(Path(forest).absolute()) if forest else None,
            {
                rows[key]: apply_affine(self._target.toEngine, at)
                for key, at in (corrections or {}).items()
                if key in rows
            },
        )

    def deliver(self, outcome: Outcome) -> TransferResult:
        self.checkStillValid()
        target = self._target.volume
        for reference in self._references:
            if oddity := reference.madeElsewhere(on=target):  # The scans match, and the result is wrong all the same.
                reason = _("{oddity} Are the reference and the target swapped?").format(oddity=oddity)
                outcome = replace(outcome, verdict="doubtful", reason=reason)
        sources = ", ".join(reference.volume.GetName() for reference in self._references)
        with Delivery(
            self._scene, _("{target} from {reference}").format(target=target.GetName(), reference=sources)
        ) as new:
            for holders, segments in zip(zip(*self._holders, strict=True), outcome.segmentGroups, strict=True):
                if original := next(filter(None, holders), None):
                    add = self._addLabelMap if original.IsA(_LABEL_MAP) else self._addSegmentation
                    add(new, original, segments)
            for index in range(len(self._references)):
                for original, node in self._movedItems(index, outcome):
                    show(new.add(node, original.GetName(), on=target), like=original)
            transforms = [
                self._addTransform(new, space, pair.transform)
                for space, pair in zip(self._spaces, outcome.pairs, strict=True)
            ]
            record = slicer.vtkMRMLTableNode()
            new.add(record, _("{folder}, errors").format(folder=new.folderName))
            storeReferences(record, self._references)
            link(record, "target", [target])
            link(record, "transform", transforms[:1])
            link(record, "outputs", new.nodes[:-1])
            result = TransferResult(record)
            result.write(outcome, self.request.forestPath)
        if result.verdict != "good":
            log.warning("The result of CBCT Correspondence is doubtful. %s", result.reason)
        return result

    def checkStillValid(self) -> None:
        nodes = [node for reference in self._references for node in reference.nodes]
        checkUnchanged(self._scene, [self._target, *self._spaces], nodes)

    def _source(self, index: int) -> Source:
        space = self._spaces[index]

        @cache
        def read(node: slicer.vtkMRMLNode | None) -> list[Segment]:
            segments = readSegments(node, space) if node else []
            if node and node.IsA(_LABEL_MAP) and len(self._references) > 1:  # Label maps are fused by value.
                return [replace(segment, name=str(segment.value)) for segment in segments]
            return segments

        return Source(
            lend(space),
            [segment for node in self._references[index].guides for segment in read(node) if segment.mask.any()],
            [read(node) for node in self._holders[index]],
            self._landmarks.points[index],
            [pointsOnReference(shape, space) for shape in self._shapes[index]],
        )

    def _movedItems(self, index: int, outcome: Outcome) -> Iterator[tuple[slicer.vtkMRMLNode, slicer.vtkMRMLNode]]:
        """Each original with its new node, in the order given."""
        target, pinned = self._target, self.request.corrections
        moved = {
            shape.original: shape.moved(target.pointsFromEngine(points), target.grid.contains(points))
            for shape, points in zip(self._shapes[index], outcome.pairs[index].shapes, strict=True)
        }
        for item in self._references[index].items:
            if item in moved:
                yield item, moved[item]
            elif node := self._landmarks.moved(index, item, target, outcome.landmarks, pinned):
                yield item, node

    def _addSegmentation(self, new: Delivery, original: slicer.vtkMRMLNode, segments: list[Segment]) -> None:
        node = new.add(slicer.vtkMRMLSegmentationNode(), original.GetName(), on=self._target.volume)
        ids = original.GetSegmentation().GetSegmentIDs() if len(self._references) == 1 else ()
        writeSegmentation(node, segments, self._target, ids)
        show(node)

    def _addLabelMap(self, new: Delivery, original: slicer.vtkMRMLNode, segments: list[Segment]) -> None:
        dtype, target = arrayOf(original.GetImageData()).dtype, self._target
        if len(self._references) > 1:  # The others' values may not fit the first one's type.
            dtype = np.result_type(dtype, *{np.min_scalar_type(segment.value) for segment in segments})
        node = slicer.vtkMRMLLabelMapVolumeNode()
        setVoxels(node, Voxels(paint(segments, target.grid, dtype), target.grid), target.fromEngine)
        show(new.add(node, original.GetName(), on=target.volume), like=original)

    def _addTransform(self, new: Delivery, space: ScanSpace, parts: list[np.ndarray | Voxels]) -> slicer.vtkMRMLNode:
        node, target = slicer.vtkMRMLTransformNode(), self._target
        node.SetAndObserveTransformFromParent(chain([target.toEngine, *parts, space.fromEngine]))
        name = _("{reference} to {target}").format(reference=space.volume.GetName(), target=target.volume.GetName())
        return new.add(node, self._scene.GenerateUniqueName(name), on=target.volume)


def _check(
    scene: slicer.vtkMRMLScene, references: Sequence[Reference], target: slicer.vtkMRMLNode, forest: str | Path | None
) -> None:
    if not references:
        raise InputError(_("There is no reference"))
    for reference in references:
        reference.check(scene)
    checkScan(scene, target, _("The target"))
    if forest:
        factsOf(forest)


def _withGuides(scene: slicer.vtkMRMLScene, reference: Reference, target: slicer.vtkMRMLNode) -> Reference:
    """Without segments of its own, a transfer goes by those of the last one between the same scans.

    So it reuses that correspondence, and its points agree with the segments that are already on the target.
    """
    earlier = [
        other.guides
        for result in TransferResult.allIn(scene)
        for other in result.references
        if result.target is target and other.volume is reference.volume
    ]
    guides = reference.segmentHolders or reference.guides or (earlier[-1] if earlier else ())
    return replace(reference, items=list(dict.fromkeys(reference.items)), guides=guides)


def _shapes(references: Sequence[Reference]) -> Iterator[list[Shape]]:
    """Shapes are not fused: each comes from the first reference that has one of its kind and name."""
    taken: set[tuple[str, str]] = set()
    for reference in references:
        items = [item for item in reference.items if not (item.IsA(POINT_LIST) or item.IsA(_LABEL_MAP))]
        yield [shapeOf(item) for item in items if (item.GetClassName(), item.GetName()) not in taken]
        taken |= {(item.GetClassName(), item.GetName()) for item in items}


def _holders(references: Sequence[Reference]) -> Iterator[list[slicer.vtkMRMLNode | None]]:
    """Each reference's segmentation and label maps, lined up with the others'."""
    most = max(len(reference.itemsOf(_LABEL_MAP)) for reference in references)
    for reference in references:
        labelMaps = reference.itemsOf(_LABEL_MAP)
        yield [reference.segmentation, *labelMaps, *[None] * (most - len(labelMaps))]
