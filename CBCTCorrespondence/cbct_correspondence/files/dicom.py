"""DICOM series: finding them, and stacking their slices where the headers put them, tilted or not."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..grid import Grid, affine
from ..limits import MAX_VOXELS, check_limit
from .dicom_header import DicomImage, looks_like_dicom, read_dicom_header
from .faults import itk_failure_means
from .itk_guards import itk_path


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel images of one size, with the positions of all their frames in the images' order."""

    images: list[DicomImage]
    axes: np.ndarray
    positions: np.ndarray

    @property
    def heights(self) -> np.ndarray:
        normal = np.cross(*self.axes)
        return self.positions @ normal / np.linalg.norm(normal)

    def describe(self) -> str:
        """Geometry only: descriptions and dates may identify the patient."""
        _, rows, columns = self.images[0].shape
        pixel, height = np.linalg.norm(self.axes[0]), np.ptp(self.heights)
        return f"{len(self.positions)} slices of {columns} x {rows} at {pixel:.2g} mm, {height:.0f} mm high"

    def grid(self) -> Grid:
        """Where the voxels lie. With gantry tilt the grid is sheared."""
        shape = (len(self.positions), *self.images[0].shape[1:])
        check_limit(math.prod(shape), MAX_VOXELS, "voxels")
        positions, gaps = self.positions[np.argsort(self.heights)], np.diff(np.sort(self.heights))
        if gaps.min() < 1e-3:
            raise InputError("has several slices at one position, as a 4D series does; a 3D scan is needed")
        usual = np.quantile(gaps, 0.5, method="lower")
        if gaps.max() > 1.6 * usual:
            raise InputError(
                f"has missing slices: after slice {gaps.argmax() + 1} of {shape[0]} "
                f"comes a gap of {gaps.max():.3g} mm, where {usual:.3g} mm is usual"
            )
        step = (positions[-1] - positions[0]) / (shape[0] - 1)
        strays = positions - positions[0] - np.outer(np.arange(shape[0]), step)
        if np.linalg.norm(strays, axis=1).max() > 0.25 * usual:
            raise InputError("has unevenly spaced slices; resample it first")
        return Grid(shape, affine(np.column_stack([*self.axes, step]), positions[0]))

    def read(self) -> sitk.Image:
        grid, places = self.grid(), iter(np.argsort(np.argsort(self.heights)))
        voxels = None
        for image in self.images:
            fault = f"{image.path.name} is damaged, or compressed in a way that cannot be read"
            with itk_failure_means(fault):
                pixels = sitk.ReadImage(itk_path(image.path), imageIO="GDCMImageIO")
            frames = sitk.GetArrayViewFromImage(pixels)
            if frames.shape != image.shape:
                raise InputError(fault)
            if voxels is None:
                voxels = np.empty(grid.shape, frames.dtype if frames.dtype.itemsize < 8 else np.float32)
            elif not np.can_cast(frames.dtype, voxels.dtype):  # Each slice may have a grey scale of its own.
                voxels = voxels.astype(np.float32, copy=False)
            for frame in frames:
                voxels[next(places)] = frame
        assert voxels is not None
        return grid.image(voxels)


def find_series(path: Path, number: int | None = None) -> Series:
    """The one 3D series in a folder or file, or the one with this number. The caller names the path."""
    if path.name.upper() == "DICOMDIR" and path.is_file():
        path = path.parent
    headers = [read_dicom_header(file) for file in _files(path) if looks_like_dicom(file)]
    images = [header for header in headers if isinstance(header, DicomImage)]
    if not images:
        raise InputError("holds no DICOM images" if path.is_dir() else "is not NIfTI, NRRD, MetaImage, GIPL or DICOM")
    stacks = _stacks(images)
    if not stacks:
        _refuse_faults(images, path)
        raise InputError("holds only single slices" if path.is_dir() else "is a single slice; give its folder")

    series = _choose(stacks, number)
    first = series.images[0]
    # A fault in an image of another size, such as a screenshot filed with the scan, does not concern the scan.
    related = [image for image in images if image.series in ("", first.series)]
    _refuse_faults([image for image in related if image.shape[1:] == first.shape[1:] or 0 in image.shape], path)
    found = {image.instance for image in images}
    for listed in (instances for header in headers if isinstance(header, list) for instances in header):
        if first.instance in listed and listed - found:
            raise InputError(f"has missing slices: {len(listed - found)} of those that its DICOMDIR lists")
    return series


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, _, names in sorted(os.walk(path)):
        yield from (file for name in sorted(names) if (file := Path(folder, name)).is_file())


def _refuse_faults(images: list[DicomImage], source: Path) -> None:
    for image in images:
        if image.fault:
            raise InputError(image.fault if image.path == source else f"{image.path.name} {image.fault}")


def _stacks(images: list[DicomImage]) -> list[Series]:
    """Group the sound images. Copies of a file count once; lone slices, such as scouts, are left out."""
    groups: dict[tuple, list[tuple[np.ndarray, dict]]] = defaultdict(list)
    for image in images:
        if image.axes is None or image.positions is None:
            continue
        alike = groups[image.series, image.shape[1:]]
        members = next((members for axes, members in alike if np.abs(axes - image.axes).max() < 1e-4), None)
        if members is None:
            alike.append((image.axes, members := {}))
        members[image.instance, image.positions.tobytes()] = image
    stacks = [
        Series(list(members.values()), axes, np.vstack([image.positions for image in members.values()]))
        for alike in groups.values()
        for axes, members in alike
    ]
    return [stack for stack in stacks if len(stack.positions) > 1]


def _choose(stacks: list[Series], number: int | None) -> Series:
    """Series go by their own numbers, or by 1, 2, ... where those do not tell them apart."""
    stacks = sorted(stacks, key=lambda stack: (stack.images[0].series_number or 0, stack.images[0].series))
    numbered = {stack.images[0].series_number: stack for stack in stacks}
    if len(numbered) < len(stacks) or None in numbered:
        numbered = dict(enumerate(stacks, 1))
    if number is None and len(stacks) == 1:
        return stacks[0]
    if number not in numbered:
        listing = "; ".join(f"series {key}: {stack.describe()}" for key, stack in numbered.items())
        problem = f"holds {len(stacks)} series" if number is None else f"has no series {number}"
        raise InputError(f"{problem}; choose one by its number with the series option ({listing})")
    return numbered[number]
