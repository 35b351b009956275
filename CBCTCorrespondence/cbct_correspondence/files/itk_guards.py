"""Guards against the ways in which ITK's readers and writers go wrong without a word."""

import locale
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import SimpleITK as sitk

from ..errors import InputError


def itk_path(path: Path) -> str:
    """The path as SimpleITK takes it, which is in UTF-8 only."""
    if os.fsencode(path) != str(path).encode(errors="replace"):
        raise InputError(f"the path of {path.name!a} is in an encoding other than UTF-8; rename it")
    return str(path)


@contextmanager
def decimal_points() -> Iterator[None]:
    """ITK's NRRD code follows the C locale. With decimal commas it reads a voxel size of 1.25 as 1."""
    if locale.localeconv()["decimal_point"] == ".":
        yield
        return
    previous = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "C")
    try:
        yield
    finally:
        locale.setlocale(locale.LC_NUMERIC, previous)


@contextmanager
def unmistakable_name(reader: sitk.ImageFileReader) -> Iterator[None]:
    """Point the reader at a passing copy where its file's name would mislead it.

    Given scan.nii.gz, ITK takes the voxels from a scan.nii beside it. It unpacks GIPL only if '.gz' is in lower case.
    """
    path = Path(reader.GetFileName())
    name = path.name.lower()
    shadowed = name.endswith(".nii.gz") and path.with_suffix("").exists()
    if not shadowed and not (name.endswith(".gipl.gz") and not path.name.endswith(".gipl.gz")):
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        reader.SetFileName(str(shutil.copyfile(path, Path(folder, name))))
        try:
            yield
        finally:
            reader.SetFileName(str(path))
