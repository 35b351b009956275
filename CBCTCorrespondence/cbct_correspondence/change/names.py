"""Users' names for landmarks and segments: recognising them, and naming files after them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np

from ..files.landmarks import Landmarks
from ..files.markups_json import control_point, point_list

Points = dict[str, np.ndarray]
"""LPS positions by name. NaN stands for a point that is unplaced or missing."""

NOWHERE = np.full(3, np.nan)

_SPELLINGS = {
    "n": ("na", "nasion"),
    "s": ("sella",),
    "ba": ("basion",),
    "a": ("apoint", "pointa"),
    "b": ("bpoint", "pointb"),
} | {
    short + side[0]: tuple(
        spelling for name in (short, full) for word in (side, side[0]) for spelling in (name + word, word + name)
    )
    for short, full in (("po", "porion"), ("or", "orbitale"))
    for side in ("right", "left")
}
_STANDARD = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)  # by Windows


def plain(name: str) -> str:
    """A name without its letter case and separators. Primes stay: N' is soft tissue, and N is bone."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name)).casefold()


class Names:
    """Finds a name as it is written, or else in the one other spelling that there is of it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)

    @cached_property
    def _spelt(self) -> dict[str, list[str]]:
        spelt: dict[str, list[str]] = {}
        for name in self._exact:
            spelt.setdefault(self._key(name), []).append(name)
        return spelt

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        alike = self._spelt.get(self._key(name), [])
        return alike[0] if len(alike) == 1 else None

    def partners(self, names: Collection[str]) -> dict[str, str]:
        """What each of `names` stands for here, one to one: beside N, n is another landmark and no other spelling."""
        theirs = Names(names)
        found = {name: self.find(name) for name in names}
        return {
            name: partner for name, partner in found.items() if partner is not None and theirs.find(partner) == name
        }

    def respelt(self, points: Mapping[str, np.ndarray]) -> Points:
        """The placed ones of these points, each under its partner's name if it has one."""
        partners = self.partners(points)
        return {partners.get(name, name): point for name, point in placed(points).items()}

    @staticmethod
    def _key(name: str) -> str:
        return _STANDARD.get(key := plain(name), key)


def placed(points: Mapping[str, np.ndarray]) -> Points:
    return {name: point for name, point in points.items() if np.isfinite(point).all()}


def distinct(names: Iterable[str]) -> list[str]:
    """Repeated names all get a number, so that none of them passes for the only one."""
    names = list(names)
    counts, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        while counts[name] > 1 and f"{name} ({seen[name]})" in counts:
            seen[name] += 1
        numbered.append(f"{name} ({seen[name]})" if counts[name] > 1 else name)
    return numbered


def points_of(landmarks: Landmarks | None) -> Points:
    """The points of the point lists. Those of curves and boxes are no landmarks."""
    lists = Landmarks([markup for markup in (landmarks.markups if landmarks else []) if markup["type"] == "Fiducial"])
    return dict(zip(distinct(lists.labels), lists.positions, strict=True))


def landmarks_of(points: Mapping[str, np.ndarray]) -> Landmarks:
    """One point list. SlicerMorph needs every point to have a description."""
    known = placed(points)
    return Landmarks([point_list([control_point(name, known.get(name), "defined", description="") for name in points])])


def file_names(names: Iterable[str]) -> list[str]:
    """Names that any file system takes, and tells apart. Adding a name at the end changes none of the others."""
    taken: set[str] = set()
    stems, numbers = [], Counter[str]()
    for name in names:
        stem = re.sub(r"[^\w() -]", "_", unicodedata.normalize("NFC", name))[:50].strip(" -") or "unnamed"
        stem += "_" * bool(_RESERVED.fullmatch(stem))
        candidate = stem
        while candidate.casefold() in taken:
            numbers[stem] += 1
            candidate = f"{stem} ({numbers[stem] + 1})"
        taken.add(candidate.casefold())
        stems.append(candidate)
    return stems


def listed(names: Iterable[str], most: int = 12) -> str:
    shown = ["".join(filter(str.isprintable, name)) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
