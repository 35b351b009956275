"""Superimposition and change on a patient whose mandible moved by a known motion."""

from dataclasses import replace

import cbct_correspondence as cc
import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.change.measurements import Measurement
from cbct_correspondence.change.regions import box_region
from cbct_correspondence.change.result import SIGNED
from cbct_correspondence.grid import Grid, apply_affine
from cbct_correspondence.synthetic import synthetic_pair

DIRECTIONS = ["right_mm", "anterior_mm", "superior_mm"]
ANGLES = ["pitch_deg", "roll_deg", "yaw_deg"]
CRANIAL_BASE = box_region((0, -30, 25), np.eye(3), (100, 110, 40), "Cranial base")


@pytest.fixture(scope="module")
def head(patient):
    return patient.motion((4, -3, 5), (3, -2, 2))


@pytest.fixture(scope="module")
def jaw(patient):
    """1 mm to the right, 4 forward and 3 down. The front sinks by 3 degrees, then the right side rises by 1, then the
    front turns left by 2."""
    motion = np.eye(4)
    for degrees in [(3, 0, 0), (0, 1, 0), (0, 0, 2)]:
        motion = patient.motion(degrees, about=patient.centroid(1)) @ motion
    return patient.motion(shift=(-1, -4, -3)) @ motion


@pytest.fixture(scope="module")
def later(patient, head, jaw):
    return patient.later(head, jaw)


@pytest.fixture(scope="module")
def scans(patient, later):
    return cc.prepare(patient.first), cc.prepare(later)


@pytest.fixture(scope="module")
def change(patient, scans):
    middle = Measurement("Mid Go", "midpoint", ("Go_R", "Go_L"))
    return cc.measure_change(
        *scans, CRANIAL_BASE, labels=patient.segments, landmarks=patient.points, measurements=[middle]
    )


def rows(change, table):
    return {row[table[:-1]]: row for row in change.tables[table].rows}


def values(row, keys):
    return np.array([row[key] for key in keys], float)


def test_each_region_gives_its_own_motion_from_any_pose(patient, later, head, jaw):
    far = patient.motion((100, 40, -70), (300, -200, 50))
    scans = cc.prepare(patient.first), cc.prepare(patient.placed(later, far))
    for region, truth in [(patient.labels == 1, far @ head @ jaw), (CRANIAL_BASE, far @ head)]:
        found = cc.superimpose(*scans, region)
        assert found.verdict == "good"
        assert np.linalg.norm(apply_affine(found.matrix - truth, found.fit.points), axis=1).max() < 0.2


def test_another_person_is_doubtful(patient):
    assert cc.superimpose(patient.first, synthetic_pair(spacing=2.5)[1].image, CRANIAL_BASE).verdict == "doubtful"


def test_a_region_without_bone_or_of_several_parts_is_refused(patient, scans):
    with pytest.raises(cc.InputError, match="too little bone"):
        cc.superimpose(*scans, box_region((0, 0, 42), np.eye(3), (30, 30, 12), "Brain"))
    with pytest.raises(cc.InputError, match="2 values"):
        cc.superimpose(*scans, patient.labels)


def test_a_segments_motion_has_the_stated_signs_order_and_centre(patient, change):
    found = rows(change, "segments")
    np.testing.assert_allclose(values(found["Mandible"], DIRECTIONS), (1, 4, -3), atol=0.15)
    np.testing.assert_allclose(values(found["Mandible"], ANGLES), (-3, -1, 2), atol=0.15)
    np.testing.assert_allclose(values(found["Maxilla"], DIRECTIONS + ANGLES), 0, atol=0.2)
    assert found["Mandible"]["rigid"] == "yes" and change.verdict == "good"
    assert found["Mandible"]["centre_anterior_mm"] == pytest.approx(12 - patient.centroid(1)[1], abs=0.01)
    volumes = values(found["Mandible"], ["volume_before_mm3", "volume_after_propagated_mm3"])
    np.testing.assert_allclose(volumes, np.sum(sitk.GetArrayViewFromImage(patient.labels) == 1) * 1.25**3, rtol=0.02)


def test_landmarks_and_their_midpoints_move_in_anatomical_directions(patient, change, jaw):
    found = rows(change, "landmarks")
    points = patient.points | {"Mid Go": (patient.points["Go_R"] + patient.points["Go_L"]) / 2}
    for name in ("Pog", "Go_L", "Mid Go"):
        truth = (apply_affine(jaw, points[name]) - points[name]) * (-1, -1, 1)
        np.testing.assert_allclose(values(found[name], DIRECTIONS), truth, atol=0.3)
    assert found["ANS"]["total_mm"] < 0.3
    angles = rows(change, "measurements")
    assert abs(angles["SNA"]["change"]) < 0.5 and angles["SNB"]["change"] > 0.7 > -0.7 > angles["ANB"]["change"]


def test_the_surface_shows_sliding_at_its_full_size(change, jaw):
    surface = change.regions[0].surfaces["Mandible"]
    moves = apply_affine(jaw, surface.vertices) - surface.vertices
    assert np.abs(abs(surface.values[SIGNED]) - np.linalg.norm(moves, axis=1)).mean() < 0.15
    normals = surface.normals()
    assert (abs(surface.values[SIGNED][abs((normals * moves).sum(1)) < 0.2]) > 2.5).mean() > 0.95
    chin = surface.vertices[:, 1].argmin()
    assert normals[chin, 1] < -0.8 and surface.values[SIGNED][chin] > 0 > surface.values[SIGNED][normals[:, 2].argmax()]


def test_tilting_both_scans_leaves_an_oriented_table_unchanged(patient, later, change):
    tilt = patient.motion((20, -35, 50), (40, 10, -90))
    *segments, region = (
        replace(part, grid=Grid(part.grid.shape, tilt @ part.grid.to_world))
        for part in (*patient.segments, CRANIAL_BASE)
    )
    points = {name: apply_affine(tilt, point) for name, point in patient.points.items()}
    scans = (patient.placed(scan, tilt) for scan in (patient.first, later))
    tilted = cc.measure_change(*scans, region, labels=segments, landmarks=points)
    for table, keys in [("landmarks", DIRECTIONS), ("segments", [*DIRECTIONS, *ANGLES, "centre_superior_mm"])]:
        for name, row in rows(tilted, table).items():
            np.testing.assert_allclose(
                values(row, keys), values(rows(change, table)[name], keys), atol=0.1, err_msg=name
            )


def test_a_noisy_moved_copy_shows_no_change(patient, scans, head):
    copy = patient.later(head, seed=1)
    change = cc.measure_change(scans[0], copy, CRANIAL_BASE, labels=patient.labels, landmarks=patient.points)
    for table in ("landmarks", "segments"):
        assert {name: row["total_mm"] for name, row in rows(change, table).items() if row["total_mm"] > 0.2} == {}
    assert max(np.nanmax(surface.values["total_mm"]) for surface in change.regions[0].surfaces.values()) < 0.2


def test_a_small_local_change_is_not_mistaken_for_noise(patient, scans, head):
    grid, nasion = Grid.of(patient.first), patient.points["N"]
    share = np.exp(-((grid.points() - nasion) ** 2).sum(-1) / (2 * 10**2))
    grown = sitk.Resample(patient.first, sitk.DisplacementFieldTransform(grid.image(share[..., None] * (0, 1.0, 0))))
    later = replace(patient, first=grown).later(head)
    change = cc.measure_change(scans[0], later, patient.segments[0], landmarks={"N": nasion})
    assert rows(change, "landmarks")["N"]["anterior_mm"] == pytest.approx(1, abs=0.3)


def test_own_points_replace_transferred_ones_and_the_error_grows_away_from_the_region(patient, scans, head):
    points = {name: patient.points[name] for name in ("Pog", "Me", "N")}
    own = {
        "pog": apply_affine(head, points["Pog"] + (0, 0, 9)),
        "N": apply_affine(head, points["N"]),
        "Gn": points["Me"],
    }
    nose = box_region((0, -80, 22), np.eye(3), (30, 24, 24), "Nose")
    change = cc.measure_change(*scans, nose, landmarks=points, later_landmarks=own)
    found = rows(change, "landmarks")
    assert [row["later_point"] for row in found.values()] == ["user", "transferred", "user"]
    assert found["Pog"]["superior_mm"] == pytest.approx(9, abs=0.5)
    assert found["Pog"]["expected_error_mm"] > found["N"]["expected_error_mm"]
    assert any(note.endswith("that name: Gn.") for note in change.notes)
    assert "superior_mm (scanner axes)" in change.tables["landmarks"].columns()


def test_a_jaw_that_was_cut_is_flagged_as_a_segment_and_as_a_region(patient, scans, head):
    front = (sitk.GetArrayViewFromImage(patient.labels) == 1) & (Grid.of(patient.labels).points()[..., 1] < -55)
    later = patient.later(head, patient.motion(shift=(0, -3, -2)), front)
    change = cc.measure_change(scans[0], later, [CRANIAL_BASE, patient.segments[0]], labels=patient.segments)
    assert [row["rigid"] for row in change.tables["segments"].rows[:2]] == ["no", "yes"]
    assert [region.superimposition.verdict for region in change.regions] == ["good", "doubtful"]
    assert change.verdict == "doubtful" and "Mandible" in change.reason


@pytest.mark.parametrize("cut", ["first", "later", "later, padded with air"])
def test_volume_is_withheld_where_the_field_of_view_cuts_the_segment(patient, later, cut):
    first, labels, chin = patient.first, patient.labels, 24
    if cut == "first":
        first, labels = first[:, :, chin:], labels[:, :, chin:]
    elif cut == "later":
        later = later[:, :, chin:]
    else:
        later = sitk.ConstantPad(later[:, :, chin:], (0, 0, chin), (0, 0, 0), -800)
    mandible, maxilla = cc.measure_change(first, later, CRANIAL_BASE, labels=labels).tables["segments"].rows
    assert mandible["volume_after_propagated_mm3"] is None and f"the {cut[:5]} scan" in mandible["note"]
    assert (mandible["volume_before_mm3"] is None) == (cut == "first")
    assert maxilla["volume_after_propagated_mm3"] > 0
