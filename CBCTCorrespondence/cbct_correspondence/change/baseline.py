"""A patient's first scan with its segments and landmarks, which are the user's own or carried from a template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..carried_landmarks import carry_landmarks
from ..files.faults import naming
from ..progress import Progress, silent
from ..reference import Reference
from ..segments import Segment
from .names import Names, Points, points_of
from .regions import find_region
from .result import Change, Superimposition

if TYPE_CHECKING:
    from .. import Correspondence, PreparedScan
    from .superimposition import ForestSource, Scan


@dataclass(frozen=True, eq=False)
class Baseline:
    scan: "PreparedScan"
    segments: Sequence[Segment]
    points: Points
    from_template: frozenset[str] = field(default_factory=frozenset)  # Names of points
    template_match: "Correspondence | None" = None

    @classmethod
    def of(cls, first: Reference, template: Reference | None = None, forest: "ForestSource" = None) -> Self:
        """The first scan's own labels replace the template's, and its own landmarks those of the same name."""
        from .. import match

        scan: Any = first.prepared().scan
        if not template:
            return cls(scan, first.segments, points_of(first.landmarks))
        with naming(f"{template.sources[0]} and {first.sources[0]}"):
            found = match(template.prepared().scan, scan, forest, labels=template.segments)
        points = points_of(template.landmarks and carry_landmarks([found], [template.landmarks]).landmarks)
        segments = first.segments or found.transfer_segments(template.segments)
        return cls(scan, segments, points, frozenset(points), found).with_points(points_of(first.landmarks))

    def with_points(self, own: Mapping[str, np.ndarray]) -> Self:
        paired = Names(self.points).respelt(own)
        return replace(self, points=self.points | paired, from_template=self.from_template - set(paired))

    def region(self, name: Path | str) -> Segment:
        return find_region(name, self.segments)

    @property
    def doubt(self) -> str:
        """Why the template may have put things in the wrong place; empty if there is no reason to think so."""
        found = self.template_match
        if not found or found.verdict == "good":
            return ""
        return f"The template's match to the first scan is doubtful. {found.reason}"

    def superimposition(
        self, later: "Scan", region: Segment, forest: "ForestSource", progress: Progress = silent
    ) -> Superimposition:
        from .superimposition import superimpose

        found = superimpose(self.scan, later, region, forest, progress=progress)
        return replace(found, verdict="doubtful", reason=f"{self.doubt} {found.reason}") if self.doubt else found

    def change(self, later: "Scan", regions: Sequence[Segment], forest: "ForestSource", **options: Any) -> Change:
        """`options` are those of `measure_change`."""
        from .measure import measure_change

        options |= {"labels": self.segments, "landmarks": self.points, "from_template": self.from_template}
        change = measure_change(self.scan, later, regions, forest, **options)
        if self.template_match:
            note = (
                "A template placed what is measured on the first scan: check it there before trusting absolute values."
            )
            change = replace(change, notes=[*change.notes, note])
        if self.doubt:
            others = f" {change.reason}" if change.verdict != "good" else ""
            change = replace(change, verdict="doubtful", reason=self.doubt + others)
        return change
