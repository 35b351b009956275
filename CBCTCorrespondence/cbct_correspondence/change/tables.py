"""The rows of the tables of change, for one superimposition."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from ..grid import apply_affine
from .following import FollowedPoints
from .frame import Frame
from .measurements import Measurement, take_measurements
from .result import Row, Superimposition, figure
from .surfaces import SegmentChange

_SHIFTS = "Later minus first; positive is towards the patient's right, anterior and superior."
SIGNS = {
    "landmarks": _SHIFTS,
    "segments": f"{_SHIFTS} The translation is that of the centre, the segment's centroid in the first scan. Rotation "
    "is about it and about fixed axes, in the order pitch, roll, yaw. Positive pitch lifts the front, positive roll "
    "lowers the right side, positive yaw turns the front to the patient's left.",
    "measurements": "Change is after minus before. Positive distance is right of the midsagittal plane, before the "
    "coronal, above the Frankfort, and on the side of any other from which its three points run anticlockwise.",
}


def landmark_rows(points: FollowedPoints, on: Superimposition, frame: Frame) -> list[Row]:
    moves = frame.coordinates(apply_affine(np.linalg.inv(on.matrix), points.later)) - frame.coordinates(points.first)
    errors = np.hypot(points.errors, on.fit.expected_error(points.first))
    return [
        {
            "region": on.region,
            "landmark": name,
            "total_mm": figure(np.linalg.norm(move)),
            **_directions(move),
            "expected_error_mm": figure(error),
            "first_point": first_source,
            "later_point": later_source,
        }
        for name, move, error, first_source, later_source in zip(
            points.names, moves, errors, points.first_sources, points.later_sources, strict=True
        )
    ]


def segment_rows(changes: Sequence[SegmentChange], on: Superimposition, frame: Frame) -> list[Row]:
    rows: list[Row] = []
    for change in changes:
        shift, angles, error, fit = np.full(3, np.nan), np.full(3, np.nan), np.nan, change.fit
        centre = frame.coordinates(change.centre)
        if fit and change.motion is not None:
            motion = frame.matrix @ np.linalg.solve(on.matrix, change.motion) @ np.linalg.inv(frame.matrix)
            shift = apply_affine(motion, centre) - centre
            angles = Rotation.from_matrix(motion[:3, :3]).as_euler("xyz", degrees=True)
            error = np.hypot(fit.mean_error_mm, on.fit.expected_error(fit.points).mean())
        rows.append(
            {
                "region": on.region,
                "segment": change.segment.name,
                "total_mm": figure(np.linalg.norm(shift)),
                **_directions(shift),
                **{f"{name}_deg": figure(angle) for name, angle in zip(("pitch", "roll", "yaw"), angles, strict=True)},
                "expected_error_mm": figure(error),
                "rigid": ("yes" if fit.rigid else "no") if fit else None,
                **_directions(centre, "centre_"),
                "volume_before_mm3": figure(change.volumes[0]),
                "volume_after_propagated_mm3": figure(change.volumes[1]),
                "note": "; ".join(change.notes),
            }
        )
    return rows


def measurement_rows(
    measurements: Sequence[Measurement], points: FollowedPoints, on: Superimposition, frame: Frame
) -> list[Row]:
    before, after = (
        dict(zip(points.names, frame.coordinates(positions), strict=True))
        for positions in (points.first, apply_affine(np.linalg.inv(on.matrix), points.later))
    )
    return [
        {
            "region": on.region,
            "measurement": reading.measurement.name,
            "before": figure(reading.before),
            "after": figure(reading.after),
            "change": figure(reading.after - reading.before),
            "unit": reading.unit,
            "definition": reading.measurement.definition,
            "note": reading.note,
        }
        for reading in take_measurements(measurements, before, after, frame.oriented)
    ]


def _directions(vector: np.ndarray, prefix: str = "") -> Row:
    return {f"{prefix}{name}_mm": figure(x) for name, x in zip(("right", "anterior", "superior"), vector, strict=True)}
