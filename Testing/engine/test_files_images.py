import gzip
import os
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.images import check_scan, read_scan, suffix_that_holds, write_image
from cbct_correspondence.grid import Grid, affine
from scipy.spatial.transform import Rotation

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".gipl", ".gipl.gz"]
VOXELS = np.random.default_rng(0).integers(-1000, 3000, (12, 20, 24)).astype(np.int16)
STRAIGHT = Grid(VOXELS.shape, affine(np.diag([0.25, 0.5, 1.25]), (-10.5, 20, 1500)))
SHEARED = Grid(VOXELS.shape, affine([[0.5, 0, 0], [0, 0.5, 0.3], [0, 0, 1]], (1, 2, 3)))


def assert_holds(image, grid):
    assert np.array_equal(sitk.GetArrayViewFromImage(image), VOXELS)
    assert np.allclose(Grid.of(image).corners(), grid.corners(), atol=1e-3)


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_scan(path)
    message = str(caught.value)
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    return message.removeprefix(f"{path}: ")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_is_read_under_a_name_with_spaces_accents_and_chinese(tmp_path, suffix):
    path = tmp_path / "été 患者" / f"mâchoire 下颌 1{suffix}"
    path.parent.mkdir()
    write_image(STRAIGHT.image(VOXELS), path)
    assert_holds(read_scan(path), STRAIGHT)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".gipl", ".gipl.gz"])
def test_an_ending_in_capitals_is_read(tmp_path, suffix):
    write_image(STRAIGHT.image(VOXELS), tmp_path / f"a{suffix}")
    assert_holds(read_scan((tmp_path / f"a{suffix}").rename(tmp_path / f"B{suffix.upper()}")), STRAIGHT)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("seed", range(4))
def test_any_axes_survive_in_the_format_chosen_for_them(tmp_path, suffix, seed):
    random = np.random.default_rng(seed)
    axes = Rotation.from_rotvec(random.normal(size=3)).as_matrix() * random.uniform(0.2, 2, 3) * (1, 1, (-1) ** seed)
    for grid in (Grid(VOXELS.shape, affine(axes, random.uniform(-900, 900, 3))), SHEARED):
        path = tmp_path / f"scan{suffix_that_holds(grid, suffix)}"
        write_image(grid.image(VOXELS), path)
        assert_holds(read_scan(path), grid)


@pytest.mark.parametrize("suffix", [".nii.gz", ".gipl"])
def test_a_sheared_image_is_not_written_as_straight(tmp_path, suffix):
    with pytest.raises(InputError, match="cannot hold"):
        write_image(SHEARED.image(VOXELS), tmp_path / f"scan{suffix}")


@pytest.mark.parametrize("qform_code", [0, 1])
def test_a_sheared_nifti_is_refused_by_name(tmp_path, qform_code):
    path = tmp_path / "tilted.nii"
    write_image(STRAIGHT.image(VOXELS), path)
    data = bytearray(path.read_bytes())
    struct.pack_into("<h", data, 252, qform_code)
    struct.pack_into("<f", data, 304, 0.3)  # srow_y[2]
    path.write_bytes(data)
    assert "sheared" in refusal(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept", [0.3, 0.8, 0.995])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_off_file_is_refused(tmp_path, suffix, kept, compressed):
    path = tmp_path / f"scan{suffix}"
    sitk.WriteImage(STRAIGHT.image(VOXELS), str(path), compressed)
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    os.truncate(largest, int(kept * largest.stat().st_size))
    assert "cut off" in refusal(path)


def test_a_nifti_that_was_cut_off_before_it_was_compressed_is_refused(tmp_path):
    write_image(STRAIGHT.image(VOXELS), tmp_path / "scan.nii")
    (tmp_path / "scan.nii.gz").write_bytes(gzip.compress((tmp_path / "scan.nii").read_bytes()[:-100]))
    assert "cut off" in refusal(tmp_path / "scan.nii.gz")


@pytest.mark.parametrize("suffix", [".nii.gz", ".gipl.gz", ".nrrd", ".mha"])
def test_a_changed_byte_in_compressed_voxels_is_noticed(tmp_path, suffix):
    path = tmp_path / f"scan{suffix}"
    write_image(STRAIGHT.image(VOXELS), path)
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 4] ^= 0x10
    path.write_bytes(data)
    assert "damaged" in refusal(path)


@pytest.mark.parametrize("name", ["b.nii", "b.nii.gz", "b.mha", "b.gipl", "b.dcm", "b.txt"])
def test_a_mislabelled_file_is_refused(tmp_path, name):
    write_image(STRAIGHT.image(VOXELS), tmp_path / "a.nrrd")
    assert "is not" in refusal((tmp_path / "a.nrrd").rename(tmp_path / name))


def test_a_scan_is_not_read_from_its_neighbour_of_the_same_stem(tmp_path):
    write_image(STRAIGHT.image(VOXELS * 0), tmp_path / "scan.nii")
    write_image(STRAIGHT.image(VOXELS), tmp_path / "scan.nii.gz")
    assert_holds(read_scan(tmp_path / "scan.nii.gz"), STRAIGHT)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize(
    ("shape", "vector", "cause"),
    [
        ((9, 9), False, "single slice"),
        ((1, 9, 9), False, "single slice"),
        ((9, 9, 9, 3), True, "colour"),
        ((2, 9, 9, 9), False, "4D"),
    ],
)
def test_an_image_that_is_no_grey_volume_is_refused(tmp_path, suffix, shape, vector, cause):
    path = tmp_path / f"scan{suffix}"
    sitk.WriteImage(sitk.GetImageFromArray(np.ones(shape, np.uint8), isVector=vector), str(path))
    assert cause in refusal(path)


def test_missing_and_empty_files_are_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "scan.nii")
    assert "no DICOM" in refusal(tmp_path)
    (tmp_path / "scan.nii").touch()
    assert "empty" in refusal(tmp_path / "scan.nii")


@pytest.mark.parametrize("suffix", [".nhdr", ".mhd"])
def test_a_header_copied_without_its_data_file_is_refused_as_that(tmp_path, suffix):
    write_image(STRAIGHT.image(VOXELS), tmp_path / f"scan{suffix}")
    (tmp_path / "elsewhere").mkdir()
    assert "data file" in refusal((tmp_path / f"scan{suffix}").rename(tmp_path / "elsewhere" / f"scan{suffix}"))


def test_nothing_of_a_header_but_the_grid_is_kept(tmp_path):
    image = STRAIGHT.image(VOXELS)
    image.SetMetaData("PatientName", "Zyxwv")
    write_image(image, tmp_path / "scan.nrrd")
    assert read_scan(tmp_path / "scan.nrrd").GetMetaDataKeys() == ()


def test_the_voxel_limit_is_checked_from_the_header(tmp_path):
    path = tmp_path / "huge.nrrd"
    path.write_text("NRRD0004\ntype: short\ndimension: 3\nsizes: 4000 4000 4000\nendian: little\nencoding: raw\n\n00")
    with pytest.raises(InputError, match="64,000,000,000 voxels are more than the limit"):
        check_scan(path)


@pytest.mark.skipif(not shutil.which("localedef"), reason="needs localedef to build a locale")
def test_a_locale_with_decimal_commas_changes_no_grid(tmp_path):
    if subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=False).returncode:
        pytest.skip("the German locale's source is not installed")
    paths = [tmp_path / f"scan{suffix}" for suffix in SUFFIXES]
    for path in paths:
        write_image(STRAIGHT.image(VOXELS), path)
    script = (
        "import locale, sys; from cbct_correspondence.files.images import *\n"
        "locale.setlocale(locale.LC_ALL, ''); assert locale.localeconv()['decimal_point'] == ','\n"
        "for path in sys.argv[1:]: write_image(read_scan(path), path)"
    )
    german = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE"}
    subprocess.run([sys.executable, "-c", script, *paths], env=german, check=True)
    for path in paths:
        assert_holds(read_scan(path), STRAIGHT)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_not_utf8_is_refused_as_that(tmp_path):
    write_image(STRAIGHT.image(VOXELS), tmp_path / "a.nrrd")
    assert "rename it" in refusal((tmp_path / "a.nrrd").rename(tmp_path / os.fsdecode(b"\xe9.nrrd")))
