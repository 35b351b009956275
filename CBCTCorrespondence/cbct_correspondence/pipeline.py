"""From two scans to their correspondence."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import SimpleITK as sitk

from .alignment import Alignment, align, check_has_a_pose
from .compute import together
from .confidence import are_alike, judge
from .correspondence import Correspondence
from .dense.reference import Region
from .dense.refinement import cut_ahead, mapping_of, middle_motion
from .errors import InputError
from .features import Describer
from .forest import Forest
from .forest.samples import check_shows_bone
from .limits import MAX_SEGMENTS, check_limit
from .matching import LeafIndex, SupervoxelMatches
from .motion import Motion
from .outlines import Greys
from .poses import PoseSearch, turn_of
from .progress import Progress, silent
from .scan import PreparedScan
from .segments import Segment, as_segments, check_segments_lie_on
from .territories import territories_of
from .working import scale_for


def prepare(image: sitk.Image) -> PreparedScan:
    """Do the work that depends on one scan alone. Pass the result to `match` in place of the image."""
    with _about("the scan"):
        scan = PreparedScan(image)
        _describe(scan, Forest.shipped(), scale_for(scan.grid))
    return scan


def match(
    reference: sitk.Image | PreparedScan,
    target: sitk.Image | PreparedScan,
    forest: Forest | str | os.PathLike[str] | None = None,
    *,
    labels: sitk.Image | Sequence[Segment] | None = None,
    progress: Progress = silent,
) -> Correspondence:
    """Find where each point of one scan lies in another. The scans need no prior alignment.

    Parameters
    ----------
    reference, target
        Grey 3D images, or what `prepare` made of them.
    forest
        A forest or its file. By default, the shipped one.
    labels
        The reference's label image or segments. Each is refined most closely, and may move on its own.
    progress
        Called with each stage's name and the share done. It may raise to cancel.

    Raises
    ------
    InputError
        If an input cannot be used; as `NoCommonAnatomyError` if nothing in the scans corresponds.
    """
    forest = forest if isinstance(forest, Forest) else Forest.shipped() if forest is None else Forest.load(forest)
    return correspond(reference, target, forest, labels, progress)


def correspond(
    reference: sitk.Image | PreparedScan,
    target: sitk.Image | PreparedScan,
    forest: Forest,
    labels: sitk.Image | Sequence[Segment] | None,
    progress: Progress,
    start: np.ndarray | None = None,
) -> Correspondence:
    """As `match`. A 4 x 4 `start` replaces the forest's search, which lets the benchmark show what that is worth."""
    progress("Preparing the scans", 0.0)
    scans = {}
    for role, scan in (("the reference", reference), ("the target", target)):
        with _about(role):
            scans[role] = scan if isinstance(scan, PreparedScan) else PreparedScan(scan)
    first, second = scans.values()
    scale = scale_for(first.grid, second.grid)

    def described(role: str) -> _Described:
        with _about(role):
            return _describe(scans[role], forest, scale)

    here, there, segments = together(*(partial(described, role) for role in scans), lambda: _checked(labels, first))

    def coarsely() -> tuple[Alignment, Motion]:
        progress("Matching supervoxels", 0.2)
        alignment = align(here.bone, there.bone, _proposals(forest, here, there) if start is None else [[start]])
        progress("Refining", 0.45)
        return alignment, middle_motion(here.bone, there.bone, alignment.motion)

    (alignment, middle), _, parts = together(
        coarsely,
        lambda: cut_ahead([here.bone, there.bone]),
        lambda: cut_ahead(_regions(first, scale, segments)),
    )
    locate = PoseSearch(forest, here.describer, there.index).locate
    alike = are_alike(middle, here.bone, there.bone)
    mapping = mapping_of(here.bone, parts, there.bone, middle, locate, alike)

    progress("Judging the result", 0.9)
    confidence, matches = together(
        lambda: judge(here.bone, there.bone, mapping, alignment, alike),
        lambda: _matches_near(forest, here, there, mapping.shared),
    )
    return Correspondence(first.grid, second.grid, mapping, confidence, matches, here.greys, there.greys)


@dataclass(frozen=True, eq=False)
class _Described:
    describer: Describer
    index: LeafIndex
    bone: Region
    greys: Greys
    leaves: dict[bytes, np.ndarray] = field(default_factory=dict)  # As `PoseSearch.kept`


@contextmanager
def _about(role: str) -> Iterator[None]:
    """Finish the sentences that the checks of a single scan begin."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{role} {error}") from None


def _describe(scan: PreparedScan, forest: Forest, scale: float) -> _Described:
    describer = scan.describer(forest.settings, scale)

    def described() -> _Described:
        check_shows_bone(describer)
        bone, bony = Region(describer.pyramid), describer.supervoxels.bony
        check_has_a_pose(bone)
        leaves = forest.leaves(describer.features(bony))
        index = LeafIndex.of(leaves, forest.leaf_count, describer.supervoxels.centres[bony])
        return _Described(describer, index, bone, Greys.of(describer.pyramid[1]))

    return scan.kept(("described", scale), described, version=forest)


def _checked(labels: sitk.Image | Sequence[Segment] | None, scan: PreparedScan) -> Sequence[Segment]:
    segments = as_segments(labels)
    check_limit(len(segments), MAX_SEGMENTS, "segments")
    check_segments_lie_on(segments, scan.grid)
    return segments


def _regions(scan: PreparedScan, scale: float, segments: Sequence[Segment]) -> list[Region]:
    digest = hashlib.sha256()
    for segment in segments:
        for part in (np.packbits(segment.mask), np.array(segment.mask.shape), segment.grid.to_world):
            digest.update(part.tobytes())
    pyramid = scan.pyramid(scale)
    return scan.kept(
        ("regions", scale),
        lambda: [Region(pyramid, territory) for territory in territories_of(segments, pyramid[1].grid)],
        version=digest.digest(),
    )


def _proposals(forest: Forest, here: _Described, there: _Described) -> Iterator[list[np.ndarray]]:
    """All of the smaller scan has a counterpart, so it does the seeking."""
    forward = len(here.index.centres) <= len(there.index.centres)
    seeker, other = (here, there) if forward else (there, here)
    for poses in PoseSearch(forest, seeker.describer, other.index, kept=seeker.leaves).rounds():
        yield [pose.matrix if forward else np.linalg.inv(pose.matrix) for pose in poses]


def _matches_near(forest: Forest, here: _Described, there: _Described, motion: Motion) -> SupervoxelMatches:
    """Match again, now under the fitted turn and near the fitted position."""
    known, sought = here.describer.supervoxels, there.describer.supervoxels
    leaves = forest.leaves(there.describer.features(sought.bony, turn_of(motion.matrix)))
    found = here.index.best(leaves, near=motion.backward(there.index.centres), radius=1.5 * known.spacing)[0][:, 0]
    pairs = np.column_stack([known.bony[found], sought.bony])[found >= 0]
    return SupervoxelMatches(known.labels, known.grid, sought.labels, sought.grid, pairs)
