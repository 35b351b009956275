"""Our own file formats: `.npz` archives of plain arrays with a JSON header, read without pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .errors import InputError

MAX_ARCHIVE_BYTES = 2 << 30
"""Unpacked."""


def write_archive(
    path: str | os.PathLike[str], kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """The file appears whole or not at all."""
    text = json.dumps({"format": f"cbct-correspondence {kind}", "version": version, **header})
    with TemporaryDirectory(prefix=".unfinished-", dir=Path(path).parent) as folder:
        # `np.savez_compressed` has no quick level.
        with zipfile.ZipFile(Path(folder, "archive.npz"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, array in {"header": text, **arrays}.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)
        Path(folder, "archive.npz").replace(path)


@contextmanager
def read_archive(path: str | os.PathLike[str], kind: str, version: int) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """The header and arrays. Whatever the block finds missing or misshapen is reported as damage."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > MAX_ARCHIVE_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_ARCHIVE_BYTES >> 30} GiB")
            header = json.loads(str(arrays["header"]))
            if header["format"] != f"cbct-correspondence {kind}":
                raise InputError(f"{path}: is not a {kind} file")
            if header["version"] > version:
                raise InputError(f"{path}: was written by a newer CBCT Correspondence; update to read it")
            yield header, arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'cannot be read'}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        MemoryError,
        RuntimeError,
    ) as error:
        raise InputError(f"{path}: is damaged, or is not a {kind} file") from error
