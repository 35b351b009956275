"""Jobs that fetch or generate a pair to try."""

import socket
import urllib.request
from dataclasses import replace
from pathlib import Path

import numpy as np
from cbct_correspondence.progress import Progress
from cbct_correspondence.segments import Segment, segments_of
from cbct_correspondence.synthetic import SEGMENT_NAMES, synthetic_pair

from .messages import UnmeasuredProgress, WorkerError
from .values import Voxels

_COLORS = {1: (0.95, 0.76, 0.35), 2: (0.42, 0.68, 0.92)}
_NETWORK_SECONDS = 10


def demoPair(
    progress: UnmeasuredProgress, spacing: float
) -> tuple[Voxels, list[Segment], dict[str, np.ndarray], Voxels]:
    """The reference with its segments and landmarks, and the target."""
    progress("Generating two synthetic heads", None)
    reference, target = synthetic_pair(spacing=spacing)
    segments = [
        replace(segment, name=SEGMENT_NAMES[segment.value], color=_COLORS[segment.value])
        for segment in segments_of(reference.labels)
    ]
    return Voxels.of(reference.image), segments, reference.landmarks, Voxels.of(target.image)


def download(progress: Progress, url: str, path: Path) -> None:
    def report(blocks: int, blockSize: int, size: int) -> None:
        if blocks % 64 == 0:
            progress(f"Downloading {path.name}", min(blocks * blockSize / size, 1) if size > 0 else 0)

    socket.setdefaulttimeout(_NETWORK_SECONDS)
    partial = path.with_name(f"{path.name}.part")
    try:
        urllib.request.urlretrieve(url, partial, report)
        partial.replace(path)
    except OSError as error:
        raise WorkerError(str(error)) from None
