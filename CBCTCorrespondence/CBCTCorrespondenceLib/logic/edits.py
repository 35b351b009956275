"""Telling the points that the user has moved from those that lie where we delivered them."""

import json
from collections.abc import Sequence

import numpy as np
from cbct_correspondence.grid import apply_affine
from slicer import vtkMRMLMarkupsNode as Markups

from .reference import scanUnder
from .spaces import ScanSpace, ijkToRas, transformBetween, transformPoints

_GEOMETRY = "CBCTCorrespondence.scanGeometry"
_MOVED_MM = 0.01


def markDelivered(node: Markups, space: ScanSpace) -> None:
    node.SetAttribute(_GEOMETRY, json.dumps(space.ijkToRas.tolist()))


def movedSince(node: Markups, points: np.ndarray, delivered: Sequence[list[float] | None]) -> np.ndarray:
    """Which of the points, in the list's own coordinates, are placed somewhere else than they were delivered.

    Hardening a transform changes all their coordinates, but not their places on the scan.
    """
    before, places = np.reshape([point or [np.nan] * 3 for point in delivered], (-1, 3)), [points]
    if (scan := scanUnder(node)) and (geometry := node.GetAttribute(_GEOMETRY)):
        asItWas = np.array(json.loads(geometry)) @ np.linalg.inv(ijkToRas(scan))
        places.append(apply_affine(asItWas, transformPoints(transformBetween(node, scan), points)))
    return np.isfinite(points).all(1) & ~(np.linalg.norm(places - before, axis=2) < _MOVED_MM).any(0)
