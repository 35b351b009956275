import os
import re

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from cbct_correspondence.cli import main
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.images import check_scan, read_scan
from cbct_correspondence.files.landmarks import Landmarks, read_landmarks, write_landmarks
from cbct_correspondence.grid import Grid, affine
from cbct_correspondence.synthetic import synthetic_pair
from pydicom import uid
from pydicom.fileset import FileSet
from scipy.spatial.transform import Rotation

VOXELS = np.random.default_rng(0).integers(-1000, 3000, (8, 60, 48)).astype(np.int16)
TURN = Rotation.from_euler("xyz", [10, 20, 30], degrees=True).as_matrix()
OBLIQUE = Grid(VOXELS.shape, affine(TURN * (0.4, 0.5, 0.7), (-80, 30, 900)))
TILTED = Grid(VOXELS.shape, affine([[0.5, 0, 0], [0, 0.48, 0], [0, -0.14, 1]], (1, 2, 3)))
PATIENT = {
    "PatientName": "Zyxwv^Qponm",
    "PatientID": "ID4711Q",
    "PatientBirthDate": "19310417",
    "InstitutionName": "Klmno Clinic",
    "SeriesDescription": "Jaws of Zyxwv",
}
SECRETS = ["Zyxwv", "Qponm", "ID4711Q", "19310417", "Klmno"]


def item(**values):
    dataset = pydicom.Dataset()
    dataset.update(values)
    return dataset


def decimals(numbers):
    return [f"{number:.6f}" for number in np.ravel(numbers)]


def image(frames, series, kind=uid.CTImageStorage, **values):
    dataset = item(**PATIENT, SOPClassUID=kind, Modality="CT", SeriesNumber=series, InstanceNumber=1, **values)
    dataset.update({"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": f"1.2.3.{series}", "StudyID": "1"})
    dataset.update({"StudyDate": "20200101", "StudyTime": "120000"})
    dataset.set_pixel_data(frames, "MONOCHROME2", 16)
    return dataset


def orientation(grid):
    return decimals((grid.to_world[:3, :2] / grid.spacing[:2]).T)


def slices(grid=OBLIQUE, series=1, voxels=VOXELS):
    plane = {"ImageOrientationPatient": orientation(grid), "PixelSpacing": decimals(grid.spacing[1::-1])}
    return [
        image(frame, series, ImagePositionPatient=decimals(grid.world((0, 0, z))), **plane)
        for z, frame in enumerate(voxels)
    ]


def enhanced(grid, order=range(8)):
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=orientation(grid))],
        PixelMeasuresSequence=[item(PixelSpacing=decimals(grid.spacing[1::-1]))],
    )
    places = [item(PlanePositionSequence=[item(ImagePositionPatient=decimals(grid.world((0, 0, z))))]) for z in order]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": places}
    return image(VOXELS[list(order)], 1, uid.EnhancedCTImageStorage, **groups)


def save(datasets, folder):
    """Under names and in subfolders that tell nothing of the order."""
    paths = []
    for dataset, name in zip(datasets, np.random.default_rng(1).permutation(len(datasets)), strict=True):
        paths.append(folder / f"été 患者 {name % 2}" / f"S{dataset.SeriesNumber} {name}")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def assert_holds(scan, grid, voxels=VOXELS):
    assert np.array_equal(sitk.GetArrayViewFromImage(scan), voxels)
    assert np.allclose(Grid.of(scan).corners(), grid.corners(), atol=1e-3)


@pytest.mark.parametrize("grid", [OBLIQUE, TILTED])
def test_a_nested_folder_is_read_among_stray_files_copies_and_a_scout(tmp_path, grid):
    datasets = slices(grid)
    save(datasets, tmp_path)
    save(datasets[:3], tmp_path / "copy")
    save([*slices(TILTED, 2)[:1], image(VOXELS[0, :9], 1, uid.SecondaryCaptureImageStorage)], tmp_path / "other")
    (tmp_path / "README.txt").write_text("Viewer")
    (tmp_path / "viewer.exe").write_bytes(b"MZ" + bytes(500))
    for count in (2, 8):  # As a DICOM file without a preamble begins.
        (tmp_path / f"index{count}.dat").write_bytes(np.array([count, 512, 512], "<i4").tobytes())
    assert_holds(read_scan(tmp_path), grid)


def test_old_files_without_a_preamble_are_read_unless_one_is_cut_off(tmp_path):
    paths = save(slices(), tmp_path)
    for path in paths:
        path.write_bytes(path.read_bytes()[132:])
    assert_holds(read_scan(tmp_path), OBLIQUE)
    os.truncate(paths[-1], paths[-1].stat().st_size * 4 // 5)
    with pytest.raises(InputError, match="cut off"):
        read_scan(tmp_path)


@pytest.mark.parametrize("grid", [OBLIQUE, TILTED])
def test_decimal_commas_in_the_slices_headers_give_the_same_grid(tmp_path, grid):
    for path in save(slices(grid), tmp_path):
        header, tag, pixels = path.read_bytes().partition(b"\xe0\x7f\x10\x00")
        header, changed = re.subn(rb"(?<=\d)\.(?=\d{6}[^.\d])", b",", header)
        assert changed == 11
        path.write_bytes(header + tag + pixels)
    assert_holds(read_scan(tmp_path), grid)


def test_a_cropped_export_is_read_though_its_headers_count_the_whole_acquisition(tmp_path):
    datasets = slices()
    for number, dataset in enumerate(datasets, 1):
        dataset.update({"InstanceNumber": number, "ImagesInAcquisition": len(datasets)})
    save(datasets[2:6], tmp_path)
    assert_holds(read_scan(tmp_path), OBLIQUE.crop(np.s_[2:6, 0:60, 0:48]), VOXELS[2:6])


def test_slices_may_be_compressed_and_have_grey_scales_of_their_own(tmp_path):
    datasets = slices()
    datasets[5].update({"RescaleSlope": "0.5", "RescaleIntercept": "-7"})
    datasets[2].compress(uid.RLELossless)
    save(datasets, tmp_path)
    expected = VOXELS.astype(float)
    expected[5] = 0.5 * expected[5] - 7
    assert_holds(read_scan(tmp_path), OBLIQUE, expected)


def test_a_dicomdir_may_be_given_and_reveals_a_missing_last_slice(tmp_path):
    disc = FileSet()
    for dataset in slices():
        disc.add(dataset)
    disc.write(tmp_path)
    assert_holds(read_scan(tmp_path / "DICOMDIR"), OBLIQUE)
    os.remove(list(disc)[-1].path)
    with pytest.raises(InputError, match="missing slices"):
        read_scan(tmp_path)


@pytest.mark.parametrize("grid", [OBLIQUE, TILTED])
@pytest.mark.parametrize("order", [range(8), range(7, -1, -1), [3, 1, 0, 2, 7, 5, 6, 4]])
def test_a_multi_frame_file_is_read_whatever_the_order_of_its_frames(tmp_path, grid, order):
    assert_holds(read_scan(save([enhanced(grid, order)], tmp_path)[0]), grid)


def test_a_multi_frame_file_with_one_position_is_read_unless_it_is_tilted(tmp_path):
    dataset = slices()[0]
    dataset.set_pixel_data(VOXELS, "MONOCHROME2", 16)
    dataset.SliceThickness = "0.7"
    assert_holds(read_scan(save([dataset], tmp_path)[0]), OBLIQUE)
    dataset.GantryDetectorTilt = "12"
    with pytest.raises(InputError, match="gantry tilt"):
        read_scan(save([dataset], tmp_path)[0])


def test_simpleitks_own_multi_frame_file_is_read(tmp_path):
    voxels = (VOXELS + 1000).astype(np.uint16)
    sitk.WriteImage(OBLIQUE.image(voxels), str(tmp_path / "scan.dcm"))
    assert_holds(read_scan(tmp_path / "scan.dcm"), OBLIQUE, voxels)


def test_several_series_are_listed_without_patient_details_and_one_can_be_chosen(tmp_path):
    save(slices(OBLIQUE, 3) + slices(TILTED, 7, VOXELS[:5]), tmp_path)
    with pytest.raises(InputError, match=r"2 series.*series 3: 8 slices of 48 x 60.*series 7: 5 slices") as caught:
        read_scan(tmp_path)
    assert not any(secret in str(caught.value) for secret in SECRETS)
    assert_holds(read_scan(tmp_path, 3), OBLIQUE)
    assert read_scan(tmp_path, 7).GetDepth() == 5
    with pytest.raises(InputError, match="no series 1"):
        read_scan(tmp_path, 1)


@pytest.mark.parametrize("lost", range(1, 7))
def test_a_missing_slice_is_an_error(tmp_path, lost):
    save(slices(), tmp_path / "folder")[lost].unlink()
    frames = save([enhanced(OBLIQUE, [z for z in range(8) if z != lost])], tmp_path / "file")[0]
    for path in (tmp_path / "folder", frames):
        with pytest.raises(InputError, match=f"missing slices: after slice {lost} "):
            check_scan(path)


@pytest.mark.parametrize("kept", [0.03, 0.1, 0.8, 0.999])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_off_last_slice_or_multi_frame_file_is_an_error(tmp_path, kept, compressed):
    datasets = [*slices(), enhanced(OBLIQUE)]
    for dataset in datasets[-2:] * compressed:
        dataset.compress(uid.RLELossless)
    last, frames = save(datasets[:-1], tmp_path / "folder")[-1], save(datasets[-1:], tmp_path / "file")[0]
    for cut, path in [(last, tmp_path / "folder"), (frames, frames)]:
        os.truncate(cut, int(kept * cut.stat().st_size))
        with pytest.raises(InputError, match="cut off"):
            read_scan(path)


def test_two_phases_in_one_series_and_a_lone_slice_are_refused(tmp_path):
    paths = save(slices() + slices(), tmp_path)
    with pytest.raises(InputError, match="4D"):
        read_scan(tmp_path)
    with pytest.raises(InputError, match="single slice; give its folder"):
        read_scan(paths[0])


@pytest.mark.parametrize("seed", range(3))
def test_damaged_headers_are_read_or_refused_in_one_line(tmp_path, seed):
    random = np.random.default_rng(seed)
    path = save([enhanced(OBLIQUE)] if seed else slices(), tmp_path)[0]
    sound, refused = path.read_bytes(), 0
    for _ in range(60):
        data = np.frombuffer(sound, np.uint8).copy()
        data[random.integers(132, sound.index(b"\xe0\x7f\x10\x00") + 12, 2)] = random.integers(0, 256, 2)
        path.write_bytes(data.tobytes())
        try:
            assert read_scan(tmp_path).GetDimension() == 3
        except InputError as error:
            assert not any(secret in str(error) for secret in [*SECRETS, "\n"])
            refused += 1
    assert refused


def test_patient_details_reach_no_result_template_or_message(tmp_path, capfd):
    reference, target = synthetic_pair(spacing=3.0)
    for name, head in [("reference", reference), ("target", target)]:
        save(slices(Grid.of(head.image), 1, sitk.GetArrayFromImage(head.image)), tmp_path / name)
    reference.labels.SetMetaData("PatientName", PATIENT["PatientName"])
    sitk.WriteImage(reference.labels, str(tmp_path / "labels.nrrd"))
    scan, labels, out = str(tmp_path / "reference"), ["--labels", str(tmp_path / "labels.nrrd")], tmp_path / "out"
    assert main(["template", scan, *labels, "--output", str(out / "template")]) == 0
    assert main(["transfer", scan, str(tmp_path / "target"), *labels, "--output", str(out / "result")]) == 0
    written = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    assert len(written) >= 7
    for data in [*written, "".join(capfd.readouterr()).encode()]:
        assert not any(secret.encode() in data for secret in SECRETS)


def test_a_transfer_to_a_scan_with_gantry_tilt_lands_on_the_anatomy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reference, target = synthetic_pair(spacing=2.0)
    straight = Grid.of(target.image)
    tilted = Grid(straight.shape, straight.to_world @ affine([[1, 0, 0], [0, 1, 0], [0, 0.25, 1]], (0, 0, -14)))
    voxels = sitk.Resample(target.image, tilted.image(np.zeros(tilted.shape, np.int16)), defaultPixelValue=150)
    save(slices(tilted, 1, sitk.GetArrayFromImage(voxels)), tmp_path / "target")
    sitk.WriteImage(reference.image, "reference.nii")
    sitk.WriteImage(reference.labels, "labels.nii")
    write_landmarks(Landmarks.of(reference.landmarks), tmp_path / "points.csv")
    options = ["--labels", "labels.nii", "--landmarks", "points.csv", "--output", "out"]
    assert main(["transfer", "reference.nii", "target", *options]) == 0
    misses = read_landmarks("out/landmarks.csv").positions - list(target.landmarks.values())
    assert np.linalg.norm(misses, axis=1).mean() < 1.5
    assert np.allclose(Grid.of(read_scan("out/labels.nrrd")).to_world, tilted.to_world, atol=1e-4)


def test_one_scans_slices_are_not_taken_for_a_folder_of_targets(tmp_path, capsys):
    folder = save(slices(), tmp_path)[0].parent
    assert main(["batch", "reference.nrrd", str(folder), "--output", str(tmp_path / "out")]) == 1
    assert "slices of one DICOM scan" in capsys.readouterr().err
