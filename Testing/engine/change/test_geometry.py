"""Frames, measurements and names, against values worked out by hand."""

import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.change.frame import PlaneLandmarks, frame_of, read_orientation
from cbct_correspondence.change.measurements import Measurement, read_measurements, take_measurements, with_standard
from cbct_correspondence.change.names import Names, distinct, file_names
from cbct_correspondence.errors import InputError
from cbct_correspondence.grid import affine, apply_affine
from scipy.spatial.transform import Rotation

HEAD = {  # LPS
    "Po_R": (-55, 0, 0),
    "Po_L": (55, 0, 0),
    "Or_R": (-30, -70, 0),
    "Or_L": (30, -70, 0),
    "N": (0, -85, 25),
    "S": (0, -20, 20),
    "Ba": (0, 5, -20),
}


def arrays(points):
    return {name: np.array(point, float) for name, point in points.items()}


def taken(measurements, before, after=None, oriented=True):
    readings = take_measurements(with_standard(measurements), arrays(before), arrays(after or before), oriented)
    return {reading.measurement.name: reading for reading in readings}


@pytest.mark.parametrize("absent", [None, "Po_R", "Po_L", "Or_R", "Or_L", "S"])
def test_landmarks_give_right_anterior_and_superior_in_any_pose(absent):
    for turn in Rotation.random(10, 1).as_matrix():
        pose = affine(turn, (200, -40, 7))
        frame = frame_of({name: apply_affine(pose, point) for name, point in HEAD.items() if name != absent})
        assert frame.oriented
        np.testing.assert_allclose(frame.coordinates(apply_affine(pose, (-1, -2, 3))), (1, 2, 3), atol=1e-9)


def test_the_usual_spellings_of_the_landmarks_are_recognised():
    spelt = dict(zip(["RPo", "Porion left", "or-r", "L Or", "Nasion", "sella", "BA"], HEAD.values(), strict=True))
    np.testing.assert_allclose(frame_of(arrays(spelt)).matrix, frame_of(arrays(HEAD)).matrix)


def test_without_porion_the_axes_are_the_scanners_unless_other_landmarks_are_named():
    points = arrays({name.replace("Po", "Ear"): point for name, point in HEAD.items()})
    assert frame_of(points).name == "scanner axes"
    assert "Ear_R" in frame_of(points, PlaneLandmarks(["Ear_R", "Ear_L", "Or_R", ""])).name
    with pytest.raises(InputError, match="no landmark Tragus"):
        frame_of(points, PlaneLandmarks(["Tragus", "Ear_L", "Or_R", "Or_L"]))


@pytest.mark.parametrize("absent", [None, "N"])
def test_swapped_sides_are_refused_rather_than_turning_the_head_over(absent):
    with pytest.raises(InputError, match="swapped"):
        frame_of({name: point * (-1, 1, 1) for name, point in arrays(HEAD).items() if name != absent})


def test_an_orientation_file_is_read_as_slicer_saves_it(tmp_path):
    # The upright head's front, -y, points to +x in the scan.
    sitk.WriteTransform(sitk.Euler3DTransform((0, 0, 0), 0, 0, np.pi / 2), tmp_path / "upright.tfm")
    frame = frame_of(arrays(HEAD), read_orientation(tmp_path / "upright.tfm"))
    np.testing.assert_allclose(frame.coordinates((5, 0, 0)), (0, 5, 0), atol=1e-9)
    sitk.WriteTransform(sitk.ScaleTransform(3, (-1, 1, 1)), tmp_path / "mirror.tfm")
    with pytest.raises(InputError, match=r"mirror\.tfm: .*mirrors"):
        read_orientation(tmp_path / "mirror.tfm")


def test_anb_is_negative_once_b_is_before_a():
    def below_nasion(degrees):
        return 0, -50 * np.cos(np.radians(degrees)), -50 * np.sin(np.radians(degrees))

    before = {"Sella": (0, -70, 0), "N": (0, 0, 0), "A": below_nasion(82), "B": below_nasion(80)}
    found = taken([], before, before | {"B": below_nasion(85)})
    values = [(found[name].before, found[name].after) for name in ("SNA", "SNB", "ANB")]
    np.testing.assert_allclose(values, [(82, 82), (80, 85), (2, -3)])


def test_distances_angles_and_planes():
    points = {"O": (0, 0, 0), "X": (3, 0, 0), "Y": (0, 4, 0), "P": (3, 4, -12), "Q": (7, 4, 0)}
    found = taken(
        [
            Measurement("floor", "plane", ("O", "X", "Y")),
            Measurement("length", "distance", ("O", "P")),
            Measurement("shadow", "distance", ("O", "P"), "floor"),
            Measurement("depth", "point to plane", ("P",), "floor"),
            Measurement("aside", "point to plane", ("P",), "midsagittal"),
            Measurement("in space", "angle", ("O", "Y", "O", "Q")),
            Measurement("from the side", "angle", ("Y", "O", "P"), "Midsagittal"),
        ],
        points,
    )
    expected = [13, 5, -12, 3, np.degrees(np.arctan(7 / 4)), np.degrees(np.arctan(3))]
    np.testing.assert_allclose([reading.before for reading in list(found.values())[3:]], expected)


def test_a_projected_angle_is_followed_through_zero():
    before = {"a": (0, 0, 0), "b": (10, 0, 0), "c": (10, 0, -10)}
    cant = taken([Measurement("cant", "angle", "abac", "coronal")], before, before | {"c": (10, 0, 10)})["cant"]
    np.testing.assert_allclose((cant.before, cant.after), (45, -45))


def test_a_measurement_that_cannot_be_taken_says_why():
    before = {"S": (0, -70, 0), "N": (0, 0, 0), "A": (0, 0, -50)}
    height = Measurement("height", "point to plane", ("A",), "Frankfort")
    found = taken([height], before, before | {"A": (np.nan,) * 3}, oriented=False)
    assert found["SNA"].before == pytest.approx(90) and np.isnan(found["SNA"].after)
    notes = [found[name].note for name in ("SNA", "SNB", "height")]
    assert notes == ["needs A in the later scan", "needs B", "needs an oriented first scan"]


def test_measurements_are_read_as_a_spreadsheet_saves_them(tmp_path):
    path = tmp_path / "measurements.csv"
    path.write_text(
        "My analysis;;\n\nNAME;Kind;Point 1;point2;Plane\nChin;Point to plane;Pog;;Frankfort\n;;;;\n", "utf-8-sig"
    )
    assert read_measurements(path) == [Measurement("Chin", "point to plane", ("Pog",), "Frankfort")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("x,length,A,B,", "line 2: .*the kinds are"),
        ("x,angle,A,B,", "takes 3 or 4 names"),
        ("x,distance,A,B,occlusal", "no row above it defines"),
        ("x,difference,SNA,nothing,", "two distances or of two angles"),
    ],
)
def test_a_faulty_measurement_is_named(tmp_path, row, cause):
    (tmp_path / "m.csv").write_text(f"name,kind,point 1,point 2,plane\n{row}\n")
    with pytest.raises(InputError, match=rf"m\.csv: .*{cause}"):
        read_measurements(tmp_path / "m.csv")


def test_soft_tissue_nasion_does_not_pass_for_a_spelling_of_the_bony_one():
    assert Names(["N", "Pog"]).partners(["N", "n", "pog"]) == {"N": "N", "pog": "Pog"}
    assert Names(["N", "n"]).partners(["N"]) == {"N": "N"}
    assert Names(["N"]).partners(["n", "Nasion"]) == {}


def test_names_stay_apart_and_cannot_leave_their_folder():
    assert distinct(["A", "B", "A", "A (1)"]) == ["A (2)", "B", "A (3)", "A (1)"]
    assert file_names(["../x", "Jaw", "jaw", "NUL", "", "下颌"]) == [
        "___x",
        "Jaw",
        "jaw (2)",
        "NUL_",
        "unnamed",
        "下颌",
    ]
