"""Scans and other images, in the formats that SimpleITK reads and writes."""

import errno
import math
import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..grid import Grid
from ..limits import MAX_VOXELS, check_limit
from .completeness import check_length, check_unpacked, promised_bytes
from .faults import SHEARED_NIFTI, itk_failure_means, naming
from .itk_guards import decimal_points, itk_path, unmistakable_name

_FORMATS = {
    ".seg.nrrd": "NRRD",
    ".nrrd": "NRRD",
    ".nhdr": "NRRD",
    ".nii.gz": "NIfTI",
    ".nii": "NIfTI",
    ".mha": "MetaImage",
    ".mhd": "MetaImage",
    ".gipl.gz": "GIPL",
    ".gipl": "GIPL",
}
_ITK_NAMES = {"NRRD": "NrrdImageIO", "NIfTI": "NiftiImageIO", "MetaImage": "MetaImageIO", "GIPL": "GiplImageIO"}
_STRAIGHT = 5e-4  # the largest cosine between axes that count as square: 0.1 mm across a head


def image_suffix(path: Path | str) -> str:
    """The ending that tells an image file's format, in lower case; empty for any other name."""
    return next((suffix for suffix in _FORMATS if str(path).lower().endswith(suffix)), "")


def read_scan(path: Path | str, series: int | None = None) -> sitk.Image:
    """Read an image file, a multi-frame DICOM file or a DICOM folder. Nothing of the header but the grid is kept.

    `series` chooses among several in a folder, by the number that the refusal to guess lists.
    """
    path = Path(path)
    with naming(path):
        if _is_dicom(path):
            from .dicom import find_series

            return find_series(path, series).read()
        image = read_voxels(_scan_header(path))
        for key in filter(str.isascii, image.GetMetaDataKeys()):  # Copying a large scan takes longer than reading it.
            image.EraseMetaData(key)
        return without_metadata(image) if image.GetMetaDataKeys() else image


def without_metadata(image: sitk.Image) -> sitk.Image:
    """A copy with only the voxels and the grid. Erasing key by key fails on keys that are not UTF-8."""
    bare = sitk.GetImageFromArray(sitk.GetArrayViewFromImage(image), image.GetNumberOfComponentsPerPixel() > 1)
    bare.CopyInformation(image)
    return bare


def check_scan(path: Path | str, series: int | None = None) -> None:
    """Refuse what `read_scan` would, as far as headers tell."""
    path = Path(path)
    with naming(path):
        if _is_dicom(path):
            from .dicom import find_series

            find_series(path, series).grid()
        else:
            _scan_header(path)


def read_header(path: Path) -> sitk.ImageFileReader:
    """The checked header of a 3D image file. The caller names the file."""
    with path.open("rb") as stream:
        if not stream.read(1):
            raise InputError("is empty")
    kind = _FORMATS.get(image_suffix(path))
    if not kind:
        raise InputError("is not named as a NIfTI, NRRD, MetaImage or GIPL file")
    header = sitk.ImageFileReader()
    header.SetImageIO(_ITK_NAMES[kind])
    header.SetFileName(itk_path(path))
    mislabelled = f"is not the {kind} file that its name says, or its header is damaged{_data_hint(path)}"
    with itk_failure_means(mislabelled), decimal_points(), unmistakable_name(header):
        header.ReadImageInformation()
    if header.GetDimension() != 3:
        what = "a single slice" if header.GetDimension() < 3 else f"a {header.GetDimension()}D image"
        raise InputError(f"is {what}; a 3D image is needed")
    check_limit(math.prod(header.GetSize()), MAX_VOXELS, "voxels")
    _check_geometry(header)
    check_length(path, promised_bytes(header))
    return header


def read_voxels(header: sitk.ImageFileReader) -> sitk.Image:
    """The image behind a header from `read_header`."""
    path = Path(header.GetFileName())
    cut_off = f"is cut off or damaged: its voxels cannot all be read{_data_hint(path)}"
    with itk_failure_means(cut_off), decimal_points(), unmistakable_name(header):
        image = header.Execute()
    check_unpacked(path, promised_bytes(header), image)
    return image


def suffix_that_holds(grid: Grid, suffix: str) -> str:
    """`suffix`, or NRRD's if that format would lose the grid: GIPL stores no directions, and ITK's NIfTI no shear."""
    axes, kind = grid.to_world[:3, :3], _FORMATS[suffix]
    turned = not np.allclose(axes / grid.spacing, np.eye(3), atol=_STRAIGHT)
    return ".nrrd" if (kind == "GIPL" and turned) or (kind == "NIfTI" and _is_sheared(axes)) else suffix


def write_image(image: sitk.Image, path: Path | str, compress: bool = True) -> None:
    """Write an image and read it back, since several of ITK's writers say nothing of a full disk."""
    path, suffix = Path(path), image_suffix(path)
    if not suffix or suffix_that_holds(Grid.of(image), suffix) != suffix:
        raise InputError(f"{path.name}: this format cannot hold the image's grid; use .nrrd")
    name = itk_path(path)
    try:
        with decimal_points():
            sitk.WriteImage(image, name, useCompression=compress, compressionLevel=1)
        del image  # If the caller has not kept it, what is read back takes its place in memory.
        header = read_header(path)
        if suffix != ".nii":  # Whose length says it all.
            read_voxels(header)
    except (RuntimeError, InputError):
        raise _not_written(path) from None


def write_transform(transform: sitk.Transform, path: Path) -> None:
    """Write an ITK transform and read it back."""
    # HDF5 crashes the process at exit once a write has failed, so the room is tried out first.
    path.write_bytes(bytes(8 * _parameter_count(transform) + 65536))
    path.unlink()
    try:
        sitk.WriteTransform(transform, itk_path(path))
        sitk.ReadTransform(str(path))
    except RuntimeError:
        raise _not_written(path) from None


def write_picture(pixels: np.ndarray, path: Path) -> None:
    """Write 8-bit RGB pixels, of shape (rows, columns, 3), as PNG."""
    try:
        sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=True), itk_path(path), useCompression=True)
    except RuntimeError:
        raise _not_written(path) from None


def _parameter_count(transform: sitk.Transform) -> int:
    if isinstance(whole := transform.Downcast(), sitk.CompositeTransform):
        return sum(_parameter_count(whole.GetNthTransform(at)) for at in range(whole.GetNumberOfTransforms()))
    return transform.GetNumberOfParameters()


def _not_written(path: Path) -> OSError:
    return OSError(errno.EIO, f"{path.name} could not be written in full; is the disk full?")


def _data_hint(path: Path) -> str:
    return "; is the data file that it names beside it?" if image_suffix(path) in (".nhdr", ".mhd") else ""


def _is_dicom(path: Path) -> bool:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    return path.is_dir() or not image_suffix(path)


def _scan_header(path: Path) -> sitk.ImageFileReader:
    header = read_header(path)
    if header.GetNumberOfComponents() > 1:
        raise InputError("is a colour or 4D image, with several values in each voxel; a grey 3D scan is needed")
    if min(header.GetSize()) < 2:
        raise InputError("is a single slice; a 3D scan is needed")
    return header


def _check_geometry(header: sitk.ImageFileReader) -> None:
    axes = np.reshape(header.GetDirection(), (3, 3))
    numbers = [*axes.ravel(), *header.GetSpacing(), *header.GetOrigin()]
    if (
        not np.isfinite(numbers).all()
        or 0 in (*header.GetSpacing(), *header.GetSize())
        or abs(np.linalg.det(axes)) < 0.1
    ):
        raise InputError("has a damaged header: its voxel size or directions are impossible")
    # ITK would fall back on the header's second, straight, matrix.
    if header.GetImageIO() == "NiftiImageIO" and int(header.GetMetaData("sform_code")) > 0:
        rows = [header.GetMetaData(f"srow_{axis}").split()[:3] for axis in "xyz"]
        if _is_sheared(np.array(rows, float)):
            raise InputError(SHEARED_NIFTI)


def _is_sheared(axes: np.ndarray) -> bool:
    lengths = np.linalg.norm(axes, axis=0)
    return bool((np.abs(np.triu(axes.T @ axes, 1)) > _STRAIGHT * np.outer(lengths, lengths)).any())
