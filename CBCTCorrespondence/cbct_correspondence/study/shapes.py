"""Corresponding points and meshes, for shape analysis: the same vertices in the same order for every subject."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..change.mesh import Mesh, write_mesh
from ..change.names import NOWHERE, file_names, landmarks_of, points_of
from ..change.surfaces import surface_of
from ..correspondence import Correspondence
from ..files.landmarks import write_landmarks
from ..reference import Reference
from ..scan import PreparedScan
from ..segments import Segment
from .folder import SHAPES

_LANDMARKS, _IN_SCAN = "landmarks", "in_scan"


@dataclass(frozen=True, eq=False)
class Shapes:
    """The reference's segments with their meshes, on some scan, and the names of its landmarks."""

    segments: Sequence[Segment]
    meshes: Sequence[Mesh]
    names: Sequence[str]

    @classmethod
    def of(cls, reference: Reference) -> Self:
        assert isinstance(reference.scan, PreparedScan)
        segments, scale = [part for part in reference.segments if part.mask.any()], reference.scan.pyramid().scale
        return cls(segments, [surface_of(part, scale) for part in segments], list(points_of(reference.landmarks)))

    def carried(self, correspondence: Correspondence) -> Self:
        meshes = []
        for segment, mesh in zip(self.segments, self.meshes, strict=True):
            vertices = correspondence.route(segment).there(mesh.vertices)
            seen = correspondence.target_grid.contains(vertices) * mesh.values.get(_IN_SCAN, 1)
            meshes.append(Mesh(vertices, mesh.triangles, {_IN_SCAN: seen}))
        return type(self)(correspondence.transfer_segments(self.segments), meshes, self.names)

    def write(self, points: Mapping[str, np.ndarray], case: Path, subject: str) -> list[str]:
        """Gives the files of the meshes that reach beyond the scan, where their shape is a guess."""
        if self.names:
            (folder := case / SHAPES / _LANDMARKS).mkdir(parents=True, exist_ok=True)
            shared = {name: points.get(name, NOWHERE) for name in self.names}
            write_landmarks(landmarks_of(shared), folder / f"{subject}.mrk.json")
        cut, stems = [], file_names([_LANDMARKS, *(segment.name for segment in self.segments)])[1:]
        for stem, mesh in zip(stems, self.meshes, strict=True):
            (case / SHAPES / stem).mkdir(parents=True, exist_ok=True)
            write_mesh(mesh, case / (name := f"{SHAPES}/{stem}/{subject}.vtk"))
            cut += [name] * bool(mesh.values[_IN_SCAN].mean() < 0.99)
        return cut
