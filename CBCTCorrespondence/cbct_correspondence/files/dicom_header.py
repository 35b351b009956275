"""The geometry in one DICOM file's header. pydicom reads it, as SimpleITK hides where each frame lies."""

import threading
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement

from ..errors import InputError
from ..limits import MAX_VOXELS, check_limit

_MARK = b"DICM"
_UNDEFINED_LENGTH = 0xFFFFFFFF
_warning_filters = threading.Lock()  # All threads share them.


@dataclass(frozen=True, eq=False)
class DicomImage:
    """A file of one frame or more. One with a `fault` cannot be used, which matters only if its series is chosen."""

    path: Path
    series: str = ""
    series_number: int | None = None
    instance: str = ""
    shape: tuple[int, int, int] = (1, 0, 0)
    axes: np.ndarray | None = None
    """The steps along a row and down a column, in LPS mm, as the rows of a 2 x 3 array."""
    positions: np.ndarray | None = None
    fault: str = ""


def looks_like_dicom(path: Path) -> bool:
    """Whether a file has DICOM's mark, or begins as old files without one do, and as other programs' files may."""
    start = _start(path)
    return start[128:] == _MARK or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_dicom_header(path: Path) -> DicomImage | list[set[str]] | None:
    """An image; the instances of each series if the file is a DICOMDIR; None for any other object."""
    with _warning_filters, warnings.catch_warnings(action="ignore"):  # They quote the values that they dislike.
        try:
            dataset = pydicom.dcmread(path, defer_size=4096, force=True)
            if "DirectoryRecordSequence" in dataset:
                return _listed_instances(dataset)
            kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
            is_image = "Rows" in dataset or ("CT Image" in kind.name if kind else dataset.preamble is not None)
            return _image(path, dataset) if is_image else None
        except Exception:  # pydicom has no error type of its own for damaged values.
            return DicomImage(path, fault="is cut off or damaged") if _start(path)[128:] == _MARK else None


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(132)


def _listed_instances(directory: pydicom.Dataset) -> list[set[str]]:
    series: list[set[str]] = []
    for record in directory.DirectoryRecordSequence:
        if record.get("DirectoryRecordType") == "SERIES":
            series.append(set())
        elif series and "ReferencedSOPInstanceUIDInFile" in record:
            series[-1].add(str(record.ReferencedSOPInstanceUIDInFile))
    return series


def _image(path: Path, dataset: pydicom.Dataset) -> DicomImage:
    number = dataset.get("SeriesNumber")
    shape = (int(dataset.get("NumberOfFrames") or 1), int(dataset.get("Rows", 0)), int(dataset.get("Columns", 0)))
    axes, positions, fault = None, None, ""
    try:
        check_limit(shape[0] * shape[1] * shape[2], MAX_VOXELS, "voxels")
        _check_pixels(path, dataset, shape)
        axes, positions = _geometry(dataset, shape[0])
    except InputError as error:
        fault = str(error)
    return DicomImage(
        path,
        str(dataset.get("SeriesInstanceUID", "")),
        int(number) if isinstance(number, int) else None,
        str(dataset.get("SOPInstanceUID", "")),
        shape,
        axes,
        positions,
        fault,
    )


def _check_pixels(path: Path, dataset: pydicom.Dataset, shape: tuple[int, int, int]) -> None:
    pixels, stored = dataset.get_item("PixelData", keep_deferred=True), path.stat().st_size
    if not isinstance(pixels, RawDataElement) or min(shape) < 1 or shape[0] > stored:
        raise InputError("is cut off or damaged")
    if dataset.get("SamplesPerPixel", 1) != 1 or dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        raise InputError("is a colour image")
    deflated = dataset.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian
    if pixels.length != _UNDEFINED_LENGTH and not deflated:
        needed = shape[0] * shape[1] * shape[2] * dataset.BitsAllocated // 8
        if min(pixels.length, stored - pixels.value_tell) < needed:
            raise InputError("is cut off")


def _geometry(dataset: pydicom.Dataset, frame_count: int) -> tuple[np.ndarray, np.ndarray]:
    frames = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = list(dataset.get("SharedFunctionalGroupsSequence") or [])

    def value(group: str, name: str, frame: int = 0) -> Any:
        holders = [item for groups in (*frames[frame : frame + 1], *shared) for item in groups.get(group) or []]
        return next((holder.get(name) for holder in (*holders, dataset) if holder.get(name)), None)

    orientation = value("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = value("PixelMeasuresSequence", "PixelSpacing")
    first = value("PlanePositionSequence", "ImagePositionPatient")
    if not (orientation and spacing and first):
        raise InputError("does not give its position, orientation and pixel size")
    directions = _numbers(orientation).reshape(2, 3)
    normal = np.cross(*directions)
    if frames and "PlanePositionSequence" in frames[0]:
        if len(frames) != frame_count:
            raise InputError(f"lacks slices: it describes {len(frames)} and holds {frame_count}")
        positions = _numbers([frame.PlanePositionSequence[0].ImagePositionPatient for frame in frames])
        turns = [item.ImageOrientationPatient for frame in frames for item in frame.get("PlaneOrientationSequence", [])]
        if turns and not np.allclose(_numbers(turns), directions.ravel(), atol=1e-3):
            raise InputError("has frames that are not parallel")
    elif frame_count == 1:
        positions = _numbers([first])
    else:
        if _numbers(dataset.get("GantryDetectorTilt") or 0):
            raise InputError("was scanned with gantry tilt, but does not say where each slice lies")
        step = value("PixelMeasuresSequence", "SpacingBetweenSlices") or value(
            "PixelMeasuresSequence", "SliceThickness"
        )
        if not step:
            raise InputError("does not give the distance between its slices")
        positions = _numbers(first) + np.outer(np.arange(frame_count) * _numbers(step), normal)
    axes = directions * _numbers(spacing).reshape(2, 1)[::-1]
    finite = np.isfinite(axes).all() and np.isfinite(positions).all()
    if not (finite and _numbers(spacing).min() > 0 and abs(np.linalg.norm(normal) - 1) < 0.01):
        raise InputError("has an impossible orientation or pixel size")
    return axes, positions.reshape(frame_count, 3)


def _numbers(values: Any) -> np.ndarray:
    """Some programs write the decimal commas of their locale, which the standard forbids but are not ambiguous."""
    return np.array(np.char.replace(np.array(values, str), ",", "."), float)
