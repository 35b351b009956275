import json

import numpy as np
import pytest
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.landmarks import Landmarks, read_landmarks, write_landmarks
from cbct_correspondence.files.markups_json import control_point, point_list
from cbct_correspondence.limits import MAX_POINTS

LABELS = ['Gô, "left"', "下颌", "下颌", "Unplaced", "Missing"]
LPS = np.array([[1.5, -2.25, 3], [-40.125, 5, 1200.5], [7, 8, -9], [np.nan] * 3, [np.nan] * 3])
RAS = LPS * (-1, -1, 1)
STATUSES = ["defined"] * 3 + ["undefined", "missing"]
OURS = Landmarks(
    [point_list([control_point(*point, description="a, b") for point in zip(LABELS, LPS, STATUSES, strict=True)])]
)
SLICER_4 = (
    "# Markups fiducial file version = 4.10\n# CoordinateSystem = 0\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    "vtkMRMLMarkupsFiducialNode_0,-1.5,2.25,3,0,0,0,1,1,1,0,N,,vtkMRMLScalarVolumeNode1\n"
    "vtkMRMLMarkupsFiducialNode_1,40.125,-5,1200.5,0,0,0,1,1,1,0,Me,,vtkMRMLScalarVolumeNode1\n"
)


@pytest.fixture
def a_logic():
    slicer = pytest.importorskip("slicer")
    scene, application, logic = slicer.vtkMRMLScene(), slicer.vtkMRMLApplicationLogic(), slicer.vtkSlicerMarkupsLogic()
    application.SetMRMLScene(scene)
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(scene)
    yield logic
    logic.SetMRMLScene(None)


def read(tmp_path, name, text, coordinates=None):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_landmarks(tmp_path / name, coordinates)


@pytest.mark.parametrize("system", ["LPS", "RAS"])
@pytest.mark.parametrize(("name", "storage"), [("a.mrk.json", "Json"), ("a.fcsv", "Fiducial")])
def test_what_slicer_writes_is_read(tmp_path, a_logic, system, name, storage):
    node = a_logic.GetMRMLScene().AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    for label, position in zip(LABELS, np.nan_to_num(RAS), strict=True):
        node.AddControlPoint(position, label)
    node.UnsetNthControlPointPosition(3)
    node.SetNthControlPointPositionMissing(4)
    writer = a_logic.GetMRMLScene().AddNewNodeByClass(f"vtkMRMLMarkups{storage}StorageNode")
    writer.SetCoordinateSystem(getattr(writer, f"CoordinateSystem{system}"))
    writer.SetFileName(str(tmp_path / name))
    assert writer.WriteData(node)
    assert a_logic.ExportControlPointsToCSV(node, str(tmp_path / "a.csv"), system == "LPS")

    landmarks = read_landmarks(tmp_path / name)
    assert landmarks.labels == LABELS
    assert [point["positionStatus"] for point in landmarks.points] == STATUSES
    np.testing.assert_allclose(landmarks.positions, LPS)
    np.testing.assert_allclose(read_landmarks(tmp_path / "a.csv").positions, LPS, atol=1e-2)


@pytest.mark.parametrize("name", ["a.mrk.json", "a.fcsv", "a.csv"])
def test_slicer_and_we_read_what_we_write(tmp_path, a_logic, name):
    write_landmarks(OURS, tmp_path / name)
    assert read_landmarks(tmp_path / name).labels == LABELS
    np.testing.assert_allclose(read_landmarks(tmp_path / name).positions, LPS)

    if name == "a.csv":
        node = a_logic.GetMRMLScene().AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
        assert a_logic.ImportControlPointsFromCSV(node, str(tmp_path / name))
    else:
        node = a_logic.GetMRMLScene().GetNodeByID(a_logic.LoadMarkups(str(tmp_path / name)))
        assert node.GetNthControlPointPositionStatus(4) == node.PositionMissing
        assert (node.GetNthControlPointLabel(0), node.GetNthControlPointDescription(0)) == (LABELS[0], "a, b")
    assert [node.GetNthControlPointLabel(at) for at in range(1, 5)] == LABELS[1:]
    assert node.GetNumberOfDefinedControlPoints() == 3
    np.testing.assert_allclose([node.GetNthControlPointPosition(at) for at in range(3)], RAS[:3])


def test_several_lists_may_each_have_their_own_coordinate_system(tmp_path):
    markups = [
        {"type": "Fiducial", "coordinateSystem": system, "controlPoints": [{"label": "N", "position": list(points[0])}]}
        for system, points in [("RAS", RAS), ("LPS", LPS)]
    ]
    landmarks = read(tmp_path, "two.mrk.json", json.dumps({"markups": markups}))
    np.testing.assert_allclose(landmarks.positions, LPS[[0, 0]])
    assert len(set(landmarks.keys)) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.fcsv", SLICER_4),
        ("A.FCSV", SLICER_4.replace("\n", "\r\n")),
        ("a.fcsv", SLICER_4.replace("= 0\n", "= 0,,,,,,,,,,,,,\n\n")),
        ("a.fcsv", SLICER_4.replace(",1,1,0,", ",1.0,1.0,0.0,").replace("Node1\n", "Node1,2.0,0.0\n")),
        ("a.csv", "label,l,p,s\nN,1.5,-2.25,3\nMe,-40.125,5,1200.5"),
        ("a.csv", "label;l;p;s\n;mm;mm;mm\nN;1,5;-2,25;3\nMe;-40,125;5;1.200,5\nTotal;-38,625;2,75;1.203,5\n"),
        ("a.csv", "\ufeffName;R;A;S\r\nN;-1,5;2,25;3\r\n;;;\r\nMe;40,125;-5;1200,5\r\n"),
        ("a.csv", 'sep=,\nMy points,,,\n\nlabel,r,a,s\nN,"-1,5","2,25",3\nMe,"40,125",-5,"1200,5"\n'),
        (
            "a.csv",
            "# Coordinate system: LPS\nz, y, x, name\n3, \N{MINUS SIGN}2.25, 1.5, N\n1.2005E3, +5, -40.125, Me\n",
        ),
        ("a.tsv", "\tX_RAS (mm)\tY_RAS (mm)\tZ_RAS (mm)\t\nN\t-1.5\t2.25\t3\t\nMe\t40.125\t-5\t1200.5\t\n"),
    ],
)
def test_files_as_people_save_them_give_the_same_points(tmp_path, name, text):
    landmarks = read(tmp_path, name, text)
    assert landmarks.labels == ["N", "Me"]
    np.testing.assert_allclose(landmarks.positions, LPS[:2])


@pytest.mark.parametrize(("yes", "no"), [("1.0", "0.0"), ("1,00", "0,00"), ("TRUE", "FALSE"), ("", "no")])
def test_an_unplaced_point_is_not_put_at_the_origin_however_its_flag_is_written(tmp_path, yes, no):
    landmarks = read(tmp_path, "a.csv", f"label;l;p;s;defined\nN;7;8;-9;{yes}\nMe;0;0;0;{no}\n")
    np.testing.assert_allclose(landmarks.positions, LPS[2:4])


def test_a_table_that_does_not_tell_its_coordinate_system_is_read_only_when_told(tmp_path):
    text = "name,x,y,z\nN,-1.5,2.25,3\n"
    with pytest.raises(InputError, match="does not say whether x,y,z are LPS or RAS"):
        read(tmp_path, "a.csv", text)
    np.testing.assert_allclose(read(tmp_path, "a.csv", text, "RAS").positions, LPS[:1])
    with pytest.raises(InputError, match="must be 'LPS' or 'RAS', not 'LAS'"):
        read(tmp_path, "a.csv", text, "LAS")


def test_a_table_comes_back_in_its_own_style_with_no_cell_a_formula(tmp_path):
    landmarks = read(tmp_path, "a.csv", "Name;R;A;S;Note\n=1+1;-1,5;2,25;3;@x\nMe;;;;\n")
    write_landmarks(landmarks, tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text().splitlines() == [
        "label;r;a;s;defined;Note",
        "'=1+1;-1,500000;2,250000;3,000000;1;'@x",
        "Me;;;;0;",
    ]
    assert read_landmarks(tmp_path / "b.csv").labels == ["=1+1", "Me"]


def one_point(**point):
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": [point]}]})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "N,1,2,3\n", "no header"),
        ("a.csv", "label,l (cm),p (cm),s (cm)\nN,1,2,3\n", "in mm"),
        ("a.csv", "label,l,p,s\nN,1,5,2,5,3\n", "line 2 has more cells"),
        ("a.csv", "label,l,p,s\nN,1,,3\n", "line 2: '' is not a plain number"),
        ("a.csv", "label;l;p;s\nN;1,5;1.200;3\n", "points and commas are mixed"),
        ("a.csv", "Coordinates: RAS\nlabel,l,p,s\nN,1,2,3\n", "both LPS and RAS"),
        ("a.csv", 'l,p,s,label\n1,2,3,"N\n4,5,6,Me\n', "quotation mark"),
        ("a.csv", "label,l,p,s\nGô,1,2,3\n".encode("cp1252"), "CSV UTF-8"),
        ("a.tsv", "label\tl\tp\ts\nN\t1\t2\t3\n".encode("utf-16"), "CSV UTF-8"),
        ("a.csv", "label;l;p;s;defined\nN;0;0;0;FALSCH\n", "line 2: 'defined' must be 1 or 0"),
        ("a.fcsv", SLICER_4.replace("# CoordinateSystem = 0\n", ""), "LPS or RAS"),
        ("a.fcsv", SLICER_4.replace("System = 0", "System = 2"), "LPS or RAS"),
        ("a.fcsv", SLICER_4[: len(SLICER_4) * 4 // 5], "cut off"),
        ("a.fcsv", SLICER_4[: SLICER_4.index("Me,") + 1], "cut off"),
        ("a.mrk.json", one_point(position=[1, 2, 3])[:-9], "cut off"),
        ("a.mrk.json", one_point(position=[1, 2]), "position"),
        ("a.mrk.json", one_point(position=[1, 2, float("nan")]), "position"),
        ("a.mrk.json", '{"markups": [{"type": "Line", "coordinateUnits": "um"}]}', "not in mm"),
        ("a.mrk.json", "[" * 100_000, "not a Slicer markups file"),
        ("a.mrk.json", '"position"' * (MAX_POINTS + 1), "more than the limit"),
        ("a.xlsx", "", "not named as a landmark file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_ambiguous_or_damaged_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(tmp_path, name, text)


@pytest.mark.parametrize("name", ["a.mrk.json", "a.fcsv", "a.csv"])
def test_a_fuzzed_file_is_refused_in_one_line_or_survives_a_round_trip(tmp_path, name):
    write_landmarks(OURS, tmp_path / name)
    sound, random, outcomes = (tmp_path / name).read_bytes(), np.random.default_rng(0), set()
    scraps = [
        b"",
        b",",
        b";",
        b'"',
        b"\n",
        b"\r",
        b"\0",
        b"#",
        b"-",
        b"1e999",
        b"null",
        b"[]",
        b"{}",
        b"\xff",
        b"\\ud800",
    ]
    for _ in range(500):
        data = bytearray(sound)
        for at in random.integers(0, len(data), random.integers(1, 3)):
            data[at : at + random.integers(0, 6)] = scraps[random.integers(len(scraps))]
        try:
            landmarks = read(tmp_path, name, bytes(data))
        except InputError as error:
            assert "\n" not in str(error)
            outcomes.add("refused")
            continue
        write_landmarks(landmarks, tmp_path / name)
        np.testing.assert_allclose(read_landmarks(tmp_path / name).positions, landmarks.positions, atol=1e-6)
        outcomes.add("read")
    assert outcomes == {"read", "refused"}
