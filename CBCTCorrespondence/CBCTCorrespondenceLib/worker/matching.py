"""Matching two scans, once for as long as nothing that it depends on changes."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import cbct_correspondence as engine
from cbct_correspondence.files.faults import naming
from cbct_correspondence.progress import Progress
from cbct_correspondence.segments import Segment

from .lending import LentScan
from .memory import digest, remembered

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Pair:
    """Everything that a correspondence is computed from."""

    reference: LentScan
    target: LentScan
    guides: list[Segment]
    forestPath: str | None

    @cached_property
    def key(self) -> str:
        forest = Path(self.forestPath).read_bytes() if self.forestPath else b""
        guides = (digest(segment.mask, segment.grid) for segment in self.guides)
        return digest(*ofEach(lambda scan: scan.key, self.reference, self.target), forest, *guides)

    def correspondence(self, progress: Progress) -> engine.Correspondence:
        progress("Preparing the scans", 0)
        return remembered(self.key, lambda: self._match(progress))

    def _match(self, progress: Progress) -> engine.Correspondence:
        forest = engine.Forest.load(self.forestPath) if self.forestPath else None
        reference, target = ofEach(prepared, self.reference, self.target)
        with naming(f"{self.reference.name} and {self.target.name}"):
            return engine.match(reference, target, forest, labels=self.guides or None, progress=progress)


def ofEach(work: Callable[[LentScan], T], *scans: LentScan) -> list[T]:
    """Side by side, since hashing and copying a scan use one core."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, scans))


def prepared(scan: LentScan) -> engine.PreparedScan:
    def prepare() -> engine.PreparedScan:
        # Not `engine.prepare`: SimpleITK 2.5 copies an image that is read while its caller still holds it.
        found = engine.PreparedScan(scan.image())
        found.pyramid()
        return found

    with naming(scan.name):
        return remembered(scan.key, prepare)
