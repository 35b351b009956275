"""The anatomical directions in the first scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..errors import InputError
from ..files.faults import itk_failure_means, naming
from ..grid import affine, apply_affine
from .names import NOWHERE, Names, listed, placed

FRANKFORT = ("Po_R", "Po_L", "Or_R", "Or_L")
SCANNER_AXES = "scanner axes"
_CRANIAL_MIDLINE, _PALATAL_MIDLINE = ("N", "S", "Ba"), ("ANS", "PNS")
_ABOVE = {"N": True, "ANS": False, "PNS": False, "S": True, "Me": False, "Pog": False}  # The Frankfort plane
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Frame:
    """`matrix` takes the first scan's LPS points to (right, anterior, superior). `name` says where it came from."""

    matrix: np.ndarray
    name: str

    @property
    def oriented(self) -> bool:
        return self.name != SCANNER_AXES

    @property
    def axes(self) -> np.ndarray:
        """Right, anterior and superior in LPS, as rows."""
        return self.matrix[:3, :3]

    def coordinates(self, points: ArrayLike) -> np.ndarray:
        return apply_affine(self.matrix, points)


@dataclass(frozen=True)
class PlaneLandmarks:
    """Names for the Frankfort plane, in the order of `FRANKFORT`, and for the midline. Empty means the usual ones."""

    frankfort: Sequence[str] = ()
    midsagittal: Sequence[str] = ()


Orientation = sitk.Transform | np.ndarray | PlaneLandmarks | None
"""A transform or its matrix takes points of the upright head to points of the scan, as in a file that Slicer saved."""


def frame_of(points: Mapping[str, np.ndarray], orientation: Orientation = None) -> Frame:
    """By the user's transform, or else by landmarks, or else the scanner's axes."""
    if isinstance(orientation, sitk.Transform | np.ndarray):
        return Frame(_LPS_TO_RAS @ np.linalg.inv(rigid_matrix(orientation)), "the user's orientation transform")
    asked, known = orientation or PlaneLandmarks(), placed(points)
    names = Names(known)
    if len(asked.frankfort) not in (0, 4):
        raise InputError("the Frankfort plane takes four names: right and left porion, then right and left orbitale")
    if absent := [name for name in (*asked.frankfort, *asked.midsagittal) if name and not names.find(name)]:
        raise InputError(f"the first scan has no landmark {listed(absent)} to be oriented by")

    def found(wanted: Sequence[str]) -> list[str]:
        return [name for name in map(names.find, wanted) if name]

    horizontal = [names.find(name) for name in asked.frankfort or FRANKFORT]
    corners = np.array([known[name] if name else NOWHERE for name in horizontal])
    for midline in (
        [asked.midsagittal] if asked.midsagittal else [_CRANIAL_MIDLINE, _CRANIAL_MIDLINE + _PALATAL_MIDLINE]
    ):
        matrix = _upright(corners, np.reshape([known[name] for name in found(midline)], (-1, 3)))
        if matrix is not None:
            _check_upright(matrix, {usual: known[name] for usual in _ABOVE for name in found([usual])})
            used = listed(filter(None, horizontal)), listed(found(midline))
            return Frame(matrix, "Frankfort plane ({}) and midsagittal plane ({})".format(*used))
    if asked.frankfort or asked.midsagittal:
        raise InputError(
            "orienting takes three landmarks of the Frankfort plane, and two in the midline, one well before the other"
        )
    return Frame(_LPS_TO_RAS, SCANNER_AXES)


def read_orientation(path: Path | str) -> np.ndarray:
    with naming(path):
        Path(path).stat()
        with itk_failure_means("is not a transform file that ITK reads, such as .tfm or .h5"):
            return rigid_matrix(sitk.ReadTransform(str(path)))


def rigid_matrix(transform: sitk.Transform | np.ndarray) -> np.ndarray:
    if isinstance(transform, sitk.Transform):
        if transform.GetDimension() != 3 or not transform.IsLinear():
            raise InputError("the orientation must be a linear 3D transform")
        origin, *ends = (np.array(transform.TransformPoint(point)) for point in np.eye(4, 3, -1).tolist())
        transform = affine(np.transpose(ends - origin), origin)
    turn = transform[:3, :3]
    if not np.allclose(turn.T @ turn, np.eye(3), atol=0.01) or np.linalg.det(turn) < 0:
        raise InputError("the orientation may only turn and shift, but this one scales, shears or mirrors")
    left, _, right = np.linalg.svd(turn)  # Typed matrices have few digits.
    return affine(left @ right, transform[:3, 3])


def _check_upright(matrix: np.ndarray, points: Mapping[str, np.ndarray]) -> None:
    """With right and left swapped the head is turned over, and two signs of every table with it."""
    name = next(iter(points), None)
    if name and (apply_affine(matrix, points[name])[2] > 0) != _ABOVE[name]:
        side = "below" if _ABOVE[name] else "above"
        raise InputError(f"{name} lies {side} the Frankfort plane: are the right and left landmarks swapped?")


def _upright(corners: np.ndarray, midline: np.ndarray) -> np.ndarray | None:
    """The signs come from the landmarks alone, so the scan may lie in any pose."""
    present = np.isfinite(corners[:, 0])
    if present.sum() < 3 or len(midline) < 2:
        return None
    ears, eyes = np.nanmean(corners[:2], axis=0), np.nanmean(corners[2:], axis=0)
    rightwards, forwards = np.nansum(corners[::2] - corners[1::2], axis=0), eyes - ears
    centre = corners[present].mean(0)
    _, widths, directions = np.linalg.svd(corners[present] - centre)
    superior = directions[2] * np.sign(directions[2] @ np.cross(rightwards, forwards))
    level = midline - midline.mean(0)
    _, lengths, along = np.linalg.svd(level - np.outer(level @ superior, superior), full_matrices=False)
    if widths[1] <= 0.1 * widths[0] or lengths[0] < 0.2 * widths[1]:
        return None
    anterior = along[0] * np.sign(along[0] @ forwards)
    right = np.cross(anterior, superior)
    return affine([right, anterior, superior], [-right @ midline.mean(0), -anterior @ ears, -superior @ centre])
