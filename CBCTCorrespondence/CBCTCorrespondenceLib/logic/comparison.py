"""Superimposing and measuring change: nodes to a request for the worker, and its answer to new nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import slicer
from cbct_correspondence.change.measurements import read_measurements
from cbct_correspondence.change.names import Points
from cbct_correspondence.change.output import save_change
from cbct_correspondence.change.regions import box_region, find_region
from cbct_correspondence.change.result import Change, Superimposition
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.template import open_template
from cbct_correspondence.grid import apply_affine
from cbct_correspondence.segments import Segment
from slicer.util import arrayFromVTKMatrix, vtkMatrixFromArray
from vtk import vtkGeneralTransform

from ..i18n import _
from ..worker.changeJobs import Visits
from .changeNodes import addSurfaces, tableNode
from .delivery import Delivery, show
from .editablePoints import addPoints, isDelivered, namedPoints, ownPoints
from .reference import Reference, checkScan, checkUnchanged, scanUnder
from .segments import readSegments
from .shapes import POINT_LIST
from .spaces import RAS_TO_LPS, ScanSpace, matrixOf
from .steps import log
from .volumes import lend, scanOf, setVoxels

ROI = "vtkMRMLMarkupsROINode"
Region: TypeAlias = slicer.vtkMRMLMarkupsROINode | str
"""A box, or the name of a segment of the first scan or of the template."""


@dataclass(frozen=True)
class ChangeOptions:
    laterLandmarks: slicer.vtkMRMLMarkupsFiducialNode | None = None  # They replace the transferred ones, by name.
    orientation: slicer.vtkMRMLTransformNode | None = None  # It sets the first scan upright.
    measurements: str | Path | None = None  # A CSV file
    template: str | Path | None = None  # Its segments and landmarks are carried to the first scan.
    forest: str | Path | None = None


@dataclass(frozen=True, eq=False)
class ComparisonResult:
    """`aligned` is the later scan, lying on the first; `transform` moves the original there."""

    verdict: str
    reason: str
    first: slicer.vtkMRMLScalarVolumeNode
    aligned: slicer.vtkMRMLScalarVolumeNode
    transform: slicer.vtkMRMLLinearTransformNode
    change: Change | None = None
    tables: dict[str, slicer.vtkMRMLTableNode] = field(default_factory=dict)
    surfaces: Sequence[slicer.vtkMRMLModelNode] = ()
    laterLandmarks: slicer.vtkMRMLMarkupsFiducialNode | None = None

    def save(self, folder: str | Path, patient: str = "", *, replace: bool = False) -> None:
        """Write the page, the tables and the surfaces, as the shell does."""
        if self.change is None:
            raise InputError(_("A superimposition alone has no page: measure the change first"))
        save_change(self.change, folder, patient, replace=replace)


class Comparison:
    """Reads its inputs when it is made."""

    def __init__(
        self,
        scene: slicer.vtkMRMLScene,
        first: Reference,
        later: slicer.vtkMRMLScalarVolumeNode,
        region: Region,
        options: ChangeOptions,
    ) -> None:
        first.check(scene)
        checkScan(scene, later, _("The later scan"))
        if options.template:
            open_template(options.template)
        self._scene, self._first, self._later = scene, ScanSpace.of(first.volume), ScanSpace.of(later)
        segments = [segment for holder in first.segmentHolders for segment in readSegments(holder, self._first)]
        if isinstance(region, str) and (segments or not options.template):
            find_region(region, segments)
        own = options.laterLandmarks
        if own is not None and scanUnder(own) not in (None, later):
            raise InputError(_("{name} does not belong to the later scan").format(name=own.GetName()))
        self.visits = Visits(
            lend(self._first),
            lend(self._later),
            region if isinstance(region, str) else self._box(region),
            segments,
            self._firstPoints(first.itemsOf(POINT_LIST), bool(options.template)),
            ownPoints(own, self._later) if own else {},
            self._upright(options.orientation) if options.orientation else None,
            read_measurements(options.measurements) if options.measurements else [],
            *(str(Path(path).absolute()) if path else None for path in (options.template, options.forest)),
        )

    def deliver(self, found: Superimposition | Change) -> ComparisonResult:
        checkUnchanged(self._scene, [self._first, self._later])
        on = found.regions[0].superimposition if isinstance(found, Change) else found
        name = _("{later} on {region}").format(later=self._later.volume.GetName(), region=on.region)
        with Delivery(self._scene, name) as new:
            result = ComparisonResult(found.verdict, found.reason, self._first.volume, *self._addAligned(new, on))
            if isinstance(found, Change):
                result = self._addChange(new, found, result)
        if result.verdict != "good":
            log.warning("The superimposition of CBCT Correspondence is doubtful. %s", result.reason)
        return result

    def _addAligned(self, new: Delivery, on: Superimposition) -> tuple[slicer.vtkMRMLNode, slicer.vtkMRMLNode]:
        """The same voxels in another place: nothing is interpolated."""
        back, first = self._first.fromEngine @ np.linalg.inv(on.matrix), self._first.volume
        volume, transform = slicer.vtkMRMLScalarVolumeNode(), slicer.vtkMRMLLinearTransformNode()
        show(new.add(volume, self._scene.GenerateUniqueName(new.folderName), on=first), like=self._later.volume)
        if self._later.volume.GetDisplayNode():  # Finding its window again would take seconds for a fine scan.
            volume.GetDisplayNode().SetAutoWindowLevel(False)
        setVoxels(volume, scanOf(self._later), back)
        transform.SetMatrixTransformToParent(vtkMatrixFromArray(back @ self._later.toEngine))
        return volume, new.add(transform, _("{folder}, transform").format(folder=new.folderName), on=first)

    def _addChange(self, new: Delivery, change: Change, result: ComparisonResult) -> ComparisonResult:
        titles = {"landmarks": _("Landmarks"), "segments": _("Segments"), "measurements": _("Measurements")}
        tables = {
            kind: new.add(tableNode(table), f"{new.folderName}, {titles[kind]}")
            for kind, table in change.tables.items()
        }
        surfaces, later = addSurfaces(new, change.regions[0], self._first), None
        if change.first_points:
            rows = change.tables["landmarks"].rows
            first, own = (
                {str(row["landmark"]) for row in rows if row[key] == "user"} for key in ("first_point", "later_point")
            )
            if self.visits.templatePath:
                carried = addPoints(new, _("First landmarks"), change.first_points, self._first, first)
                carried.SetDisplayVisibility(False)
            later = addPoints(new, _("Later landmarks"), change.later_points, self._later, own)
        return replace(result, change=change, tables=tables, surfaces=surfaces, laterLandmarks=later)

    def _firstPoints(self, lists: Sequence[slicer.vtkMRMLNode], hasTemplate: bool) -> Points:
        """Of a template's points that we delivered earlier, only the corrected ones are the user's."""
        ours = [node for node in lists if hasTemplate and isDelivered(node)]
        points = namedPoints([node for node in lists if node not in ours], self._first)
        for node in ours:
            points |= ownPoints(node, self._first)
        return points

    def _box(self, roi: slicer.vtkMRMLNode) -> Segment:
        if not (isinstance(roi, slicer.vtkMRMLMarkupsROINode) and self._scene.IsNodePresent(roi)):
            raise InputError(_("The region must be an ROI of the scene, or the name of a segment"))
        halves = np.vstack([np.zeros(3), np.diag(roi.GetSize()) / 2, -np.diag(roi.GetSize()) / 2])
        local = apply_affine(arrayFromVTKMatrix(roi.GetObjectToNodeMatrix()), halves)
        centre, *faces = self._first.pointsToEngine(roi, local)
        edges = np.subtract(faces[:3], faces[3:]).T
        size = np.linalg.norm(edges, axis=0)
        return box_region(centre, edges / np.maximum(size, 1e-9), size, roi.GetName())

    def _upright(self, orientation: slicer.vtkMRMLTransformNode) -> np.ndarray:
        """Whether or not the first scan is under the transform at present."""
        toWorld = vtkGeneralTransform()
        orientation.GetTransformToWorld(toWorld)
        if (matrix := matrixOf(toWorld)) is None:
            raise InputError(_("The orientation {name} is not linear").format(name=orientation.GetName()))
        return self._first.toEngine @ np.linalg.inv(matrix) @ RAS_TO_LPS
