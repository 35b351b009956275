"""The folders that `make_cases.py` writes."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk


@dataclass(frozen=True)
class Side:
    """A case's reference or target."""

    folder: Path
    role: str

    @cached_property
    def image(self) -> sitk.Image:
        return sitk.ReadImage(self.folder / f"{self.role}.nii.gz")

    @cached_property
    def labels(self) -> sitk.Image | None:
        path = self.folder / f"{self.role}_labels.nii.gz"
        return sitk.ReadImage(path) if path.exists() else None

    @cached_property
    def landmarks(self) -> dict[str, np.ndarray]:
        path = self.folder / f"{self.role}_landmarks.mrk.json"
        points = json.loads(path.read_text())["markups"][0]["controlPoints"] if path.exists() else []
        return {point["label"]: np.array(point["position"]) for point in points}

    def positions(self, names: list[str]) -> np.ndarray:
        return np.reshape([self.landmarks[name] for name in names], (-1, 3))


class Case:
    def __init__(self, folder: Path) -> None:
        self.folder, self.suite, self.name = folder, folder.parent.name, folder.name
        self.reference, self.target = Side(folder, "reference"), Side(folder, "target")

    @property
    def shared_landmarks(self) -> list[str]:
        return [name for name in self.reference.landmarks if name in self.target.landmarks]

    def five_references(self) -> list[Side]:
        """In a ring of scans, the five before the target."""
        ring = folders_of(self.folder.parent)
        return [Side(ring[ring.index(self.folder) - back], "reference") for back in range(5)]


def folders_of(suite: Path) -> list[Path]:
    return sorted(path.parent for path in suite.glob("*/target.nii.gz"))


@dataclass(frozen=True)
class Result:
    """What a method made of a case. Points follow `Case.shared_landmarks`."""

    seconds: float
    labels: np.ndarray | None
    points: np.ndarray
    expected_errors: np.ndarray | None = None
    verdict: str = ""
