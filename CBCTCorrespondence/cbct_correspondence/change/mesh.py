"""Triangle meshes, and the VTK files that Slicer and SlicerSALT read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    """(n, 3) LPS vertices, (m, 3) triangles that are anticlockwise from outside, and values at the vertices."""

    vertices: np.ndarray
    triangles: np.ndarray
    values: Mapping[str, np.ndarray] = field(default_factory=dict)

    def normals(self) -> np.ndarray:
        """Outward unit vectors at the vertices."""
        a, b, c = self.vertices[self.triangles.T]
        facing, corners = np.cross(b - a, c - a), self.triangles.T.ravel()
        sums = np.column_stack([np.bincount(corners, np.tile(part, 3), len(self.vertices)) for part in facing.T])
        return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30)

    def volume(self) -> float:
        a, b, c = (self.vertices - self.vertices.mean(0))[self.triangles.T]
        return float((a * np.cross(b, c)).sum() / 6)


def write_mesh(mesh: Mesh, path: Path) -> None:
    """Legacy binary VTK, in the layout that old readers know too. Slicer takes the coordinate system from the title."""
    count, cells = len(mesh.vertices), np.insert(mesh.triangles, 0, 3, axis=1)
    with path.open("wb") as stream:

        def block(header: str, numbers: np.ndarray, kind: str = ">f4") -> None:
            stream.write(f"{header}\n".encode() + numbers.astype(kind).tobytes() + b"\n")

        stream.write(b"# vtk DataFile Version 4.2\nCBCT Correspondence SPACE=LPS\nBINARY\nDATASET POLYDATA\n")
        block(f"POINTS {count} float", mesh.vertices)
        block(f"POLYGONS {len(cells)} {cells.size}", cells, ">i4")
        if mesh.values:
            stream.write(f"POINT_DATA {count}\nFIELD FieldData {len(mesh.values)}\n".encode())
        for name, values in mesh.values.items():
            block(f"{name} 1 {count} float", values)
