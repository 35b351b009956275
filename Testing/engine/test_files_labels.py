from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.errors import InputError
from cbct_correspondence.files.images import read_scan, write_image
from cbct_correspondence.files.labels import Labels, read_labels, write_labels
from cbct_correspondence.files.landmarks import Landmarks, read_landmarks, write_landmarks
from cbct_correspondence.files.seg_nrrd import write_segmentation
from cbct_correspondence.files.template import is_template, open_template, save_template
from cbct_correspondence.grid import Grid, affine
from cbct_correspondence.reference import read_reference
from cbct_correspondence.segments import Segment, paint, segments_of
from scipy import ndimage

GRID = Grid((20, 24, 28), affine([[0, -0.5, 0], [0.8, 0, 0], [0, 0, 1.2]], (5, -7, 300)))
TERMINOLOGY = {"TerminologyEntry": "Anatomy~SCT^123037004^Anatomical Structure~SCT^91609006^Mandible"}


def block(start, stop, **fields):
    grid = GRID.crop((slice(start, stop),) * 3)
    return Segment(np.ones(grid.shape, bool), grid, **fields)


OVERLAPPING = [
    block(2, 10, name="Mâchoire 下颌", color=(0.9, 0.5, 0.25), tags=TERMINOLOGY),
    block(6, 14, name="Teeth: lower | left", color=(0.1, 0.2, 0.3)),
    block(0, 0, name="Empty", color=(0.0, 1.0, 0.0)),
    block(15, 18, name="Apart", color=(1.0, 0.0, 0.0)),
]


def places(segment):
    return sorted(map(tuple, segment.grid.world(np.argwhere(segment.mask)[:, ::-1]).round(3).tolist()))


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.name, ours.color, places(ours)) == (theirs.name, theirs.color, places(theirs))
        assert theirs.tags.items() <= ours.tags.items()


@pytest.mark.parametrize("seed", range(5))
def test_segments_have_the_boxes_that_scipy_finds_and_paint_back_to_the_labels(seed):
    random = np.random.default_rng(seed)
    voxels = (random.integers(1, 40, GRID.shape) * (random.random(GRID.shape) < 0.1 ** (seed % 4))).astype(np.uint8)
    segments = segments_of(GRID.image(voxels))
    expected = [voxels[box].shape for box in ndimage.find_objects(voxels) if box]
    assert [segment.mask.shape for segment in segments] == expected
    assert np.array_equal(paint(segments, GRID, voxels.dtype), voxels)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize(
    ("dtype", "values"),
    [(np.float32, [1, 300]), (np.float64, [2, 70000]), (np.int16, [-3, 1000]), (np.uint32, [7, 4_000_000_000])],
)
def test_labels_keep_their_values_and_pixel_type(tmp_path, suffix, dtype, values):
    voxels = np.zeros(GRID.shape, dtype)
    voxels[2:5, 3:9, :4], voxels[10:, 1, 5:] = values
    write_image(GRID.image(voxels), tmp_path / f"in{suffix}")
    labels = read_labels(tmp_path / f"in{suffix}")
    assert [segment.value for segment in labels.segments] == values
    write_labels(labels, GRID, tmp_path / f"out{labels.suffix_on(GRID)}")
    written = sitk.GetArrayFromImage(read_scan(tmp_path / f"out{suffix}"))
    assert written.dtype == dtype
    assert np.array_equal(written, voxels)


def test_rounding_errors_and_nan_in_float_labels_do_no_harm():
    voxels = np.full(GRID.shape, np.nan, np.float32)
    voxels[3], voxels[4] = 0.99999, 1.00001
    (segment,) = segments_of(GRID.image(voxels))
    assert (segment.value, segment.mask.sum()) == (1, 2 * 24 * 28)


@pytest.mark.parametrize(
    ("largest", "divisor", "cause"), [(3, 2, "not whole"), (3000, 1, "scan"), (255, 1, "scan"), (1, 1, "no labels")]
)
def test_what_is_no_label_image_is_refused(tmp_path, largest, divisor, cause):
    write_image(GRID.image(np.random.default_rng(0).integers(0, largest, GRID.shape) / divisor), tmp_path / "a.nrrd")
    with pytest.raises(InputError, match=f"a.nrrd: .*{cause}"):
        read_labels(tmp_path / "a.nrrd")


def test_more_segments_than_the_limit_are_refused():
    voxels = np.repeat(np.arange(1100, dtype=np.int16).reshape(11, 100, 1), 20, axis=2)
    with pytest.raises(InputError, match="limit of 1,000"):
        segments_of(sitk.GetImageFromArray(voxels))


@pytest.mark.parametrize("segments", [OVERLAPPING, OVERLAPPING[1:]])
def test_a_segmentation_survives_a_round_through_slicer(tmp_path, segments):
    slicer = pytest.importorskip("slicer")
    write_segmentation(segments, GRID, tmp_path / "ours.seg.nrrd")
    assert_same(read_labels(tmp_path / "ours.seg.nrrd").segments, segments)

    scene = slicer.vtkMRMLScene()
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "ours.seg.nrrd"))
    assert storage.ReadData(node)
    assert node.GetSegmentation().GetNthSegment(0).GetName() == segments[0].name
    storage.SetFileName(str(tmp_path / "slicers.seg.nrrd"))
    assert storage.WriteData(node)
    assert_same(read_labels(tmp_path / "slicers.seg.nrrd").segments, segments)


def test_a_segmentation_with_a_layer_for_each_segment_as_old_slicers_wrote_is_read(tmp_path):
    image = GRID.image(np.stack([paint([segment], GRID, np.uint8) for segment in OVERLAPPING[:2]], axis=-1))
    for index in range(2):
        image.SetMetaData(f"Segment{index}_ID", f"Old{index}")
    write_image(image, tmp_path / "old.seg.nrrd")
    expected = [replace(OVERLAPPING[index], name=f"Old{index}", color=None, tags={}) for index in range(2)]
    assert_same(read_labels(tmp_path / "old.seg.nrrd").segments, expected)


def test_labels_on_another_grid_are_taken_unless_they_lie_elsewhere(tmp_path):
    write_image(GRID.image(np.zeros(GRID.shape, np.int16)), tmp_path / "scan.nrrd")
    for name, shift in [("near", 0), ("far", 100)]:
        grid = Grid((4, 4, 4), affine(0.3 * np.eye(3), GRID.centre + shift))
        write_image(grid.image(np.ones(grid.shape, np.uint8)), tmp_path / f"{name}.nii")
    assert read_reference(tmp_path / "scan.nrrd", tmp_path / "near.nii").segments[0].mask.sum() == 64
    with pytest.raises(InputError, match=r"far\.nii: the labels do not lie on the reference"):
        read_reference(tmp_path / "scan.nrrd", tmp_path / "far.nii")


@pytest.fixture
def a_template(tmp_path):
    scan = GRID.image(np.ones(GRID.shape, np.int16))
    scan.SetMetaData("PatientName", "Zyxwv")
    files = [tmp_path / "Z 点.mrk.json", tmp_path / "A.fcsv"]
    for offset, file in enumerate(files):
        write_landmarks(Landmarks.of({f"P{offset}": GRID.centre + offset}), file)
    save_template(tmp_path / "template", scan, OVERLAPPING, files)
    return tmp_path / "template"


def test_a_template_is_a_reference_with_its_segments_and_markups_in_order(a_template):
    reference = read_reference(a_template)
    assert_same(reference.segments, OVERLAPPING)
    assert [markup["name"] for markup in reference.landmarks.markups] == ["Z 点", "A"]
    assert np.allclose(reference.landmarks.positions, [GRID.centre, GRID.centre + 1])
    assert read_landmarks(open_template(a_template).markups["A"]).labels == ["P1"]
    assert b"Zyxwv" not in (a_template / "scan.nrrd").read_bytes()


def test_a_template_is_replaced_only_on_request_and_then_whole(a_template):
    scan = read_scan(a_template / "scan.nrrd")
    with pytest.raises(InputError, match="exists already"):
        save_template(a_template, scan)
    save_template(a_template, scan, replace=True)
    assert sorted(path.name for path in a_template.iterdir()) == ["scan.nrrd", "template.json"]
    (a_template / "template.json").unlink()
    assert not is_template(a_template)
    with pytest.raises(InputError, match="is no template"):
        save_template(a_template, scan, replace=True)


def test_a_template_holds_segments_of_different_grids(tmp_path):
    coarse = Grid((2, 2, 2), GRID.to_world @ affine(2 * np.eye(3), (12.5, 12.5, 12.5)))
    segments = [OVERLAPPING[0], Segment(np.ones(coarse.shape, bool), coarse, "Coarse", color=(0.0, 0.0, 1.0))]
    template = save_template(tmp_path / "template", GRID.image(np.ones(GRID.shape, np.int16)), segments)
    expected = [segments[0], block(12, 16, name="Coarse", color=(0.0, 0.0, 1.0))]
    assert_same(read_labels(template.segments).segments, expected)


@pytest.mark.parametrize(("manifest", "cause"), [('{"version": 2}', "version 2"), ("[", "damaged"), (None, "missing")])
def test_a_newer_damaged_or_incomplete_template_is_refused(a_template, manifest, cause):
    if manifest:
        (a_template / "template.json").write_text(manifest)
    else:
        (a_template / "segments.seg.nrrd").unlink()
    with pytest.raises(InputError, match=cause):
        read_reference(a_template)


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nrrd", "a.mha", "a.nii"])
def test_a_fuzzed_header_is_read_or_refused_in_one_line(tmp_path, name):
    path, random, outcomes = tmp_path / name, np.random.default_rng(0), set()
    write_labels(Labels(OVERLAPPING), GRID, path)
    sound = path.read_bytes()
    for _ in range(150):
        data = bytearray(sound)
        data[random.integers(min(len(data), 1500 if "seg" in name else 350))] = random.choice(list(b"09-. \n\xff\0"))
        path.write_bytes(data)
        for read in (read_labels, read_scan):
            try:
                read(path)
                outcomes.add("read")
            except InputError as error:
                assert "\n" not in str(error)
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}
