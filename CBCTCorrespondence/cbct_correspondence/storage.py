"""Saving a tree of dataclasses, such as a `Correspondence`, as an archive. Field names are the file format."""

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from .archive import read_archive, write_archive

FORMAT_VERSION = 1
Record = TypeVar("Record")


def write_record(path: str | os.PathLike[str], kind: str, record: Any) -> None:
    arrays: dict[str, np.ndarray] = {}
    write_archive(path, kind, FORMAT_VERSION, {"record": _flattened(record, kind, arrays)}, arrays)


def read_record(path: str | os.PathLike[str], kind: str, expected: type[Record]) -> Record:
    """Only the classes that `expected` declares are built, whatever the file says."""
    with read_archive(path, kind, FORMAT_VERSION) as (header, arrays):
        return _rebuilt(header["record"], expected, arrays)


def _flattened(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return name
    if is_dataclass(value):
        return {
            part.name: _flattened(getattr(value, part.name), f"{name}.{part.name}", arrays) for part in fields(value)
        }
    if isinstance(value, tuple):
        return [_flattened(item, f"{name}.{at}", arrays) for at, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _rebuilt(stored: Any, expected: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if expected is np.ndarray:
        return np.ascontiguousarray(arrays[stored])
    if is_dataclass(expected) and isinstance(expected, type):
        return expected(
            **{name: _rebuilt(stored[name], kind, arrays) for name, kind in get_type_hints(expected).items()}
        )
    if get_origin(expected) is tuple:
        return tuple(_rebuilt(item, get_args(expected)[0], arrays) for item in stored)
    return expected(stored)
