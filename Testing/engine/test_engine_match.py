"""`match` and its result, on generated heads."""

from dataclasses import replace
from weakref import ref

import cbct_correspondence as cc
import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence import compute, scan
from cbct_correspondence.dense import reference as regions
from cbct_correspondence.dense import refinement
from cbct_correspondence.features import Describer
from cbct_correspondence.grid import Grid, affine, apply_affine
from cbct_correspondence.mapping import Part
from cbct_correspondence.motion import Motion
from cbct_correspondence.segments import paint
from cbct_correspondence.synthetic import synthetic_pair
from cbct_correspondence.territories import territories_of
from cbct_correspondence.vagueness import vagueness
from cbct_correspondence.volume import Volume
from scipy import ndimage
from scipy.spatial.transform import Rotation

voxels_of = sitk.GetArrayFromImage


@pytest.fixture(scope="module")
def heads():
    return synthetic_pair(spacing=1.5)


@pytest.fixture(scope="module")
def reference(heads):
    return cc.prepare(heads[0].image)


@pytest.fixture(scope="module")
def found(heads, reference):
    return cc.match(reference, heads[1].image, labels=heads[0].labels)


def points_of(head):
    return np.array(list(head.landmarks.values()))


def misses(points, truth):
    return np.linalg.norm(points - truth, axis=-1)


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def cut_out(image, centre, side):
    return image[Grid.of(image).box_around([centre], np.array(side) / 2)[::-1]]


def test_jaws_and_landmarks_arrive(heads, found):
    carried = found.transfer_labels(heads[0].labels)
    assert carried.IsSameImageGeometryAs(heads[1].image)
    assert min(dice(voxels_of(carried) == jaw, voxels_of(heads[1].labels) == jaw) for jaw in (1, 2)) > 0.92
    errors = misses(found.transfer_points(points_of(heads[0])), points_of(heads[1]))
    assert errors.mean() < 0.6
    assert found.verdict == "good"
    assert 1 / 3 < found.expected_error(points_of(heads[0])).mean() / errors.mean() < 3


def test_the_result_is_the_same_prepared_or_not_on_any_number_of_cores(heads, found, monkeypatch):
    before = [sitk.Hash(image) for image in (heads[0].image, heads[1].image, heads[0].labels)]
    monkeypatch.setattr(compute, "THREADS", 3 if compute.THREADS == 1 else 1)
    again = cc.match(heads[0].image, heads[1].image, labels=heads[0].labels)
    assert np.array_equal(again.transfer_points(points_of(heads[0])), found.transfer_points(points_of(heads[0])))
    assert before == [sitk.Hash(image) for image in (heads[0].image, heads[1].image, heads[0].labels)]


def test_a_prepared_reference_is_not_read_again(heads, reference, monkeypatch):
    read, pyramid_of = [], scan.pyramid_of
    monkeypatch.setattr(scan, "pyramid_of", lambda image, scale: read.append(image) or pyramid_of(image, scale))
    jaws = cut_out(heads[1].image, heads[1].landmarks["ANS"], 80)
    cc.match(reference, jaws)
    assert [image.GetSize() for image in read] == [jaws.GetSize()]


def test_a_prepared_scan_lets_go_of_its_voxels_unless_another_scale_may_be_asked_for(heads, monkeypatch):
    read, pyramid_of = [], scan.pyramid_of
    monkeypatch.setattr(scan, "pyramid_of", lambda image, side: read.append(ref(image)) or pyramid_of(image, side))
    whole, tiny = cc.prepare(heads[0].image), cc.prepare(cut_out(heads[0].image, heads[0].landmarks["ANS"], 50))
    assert [image() is None for image in read] == [True, False]
    assert tiny.pyramid().scale < 1
    assert tiny.pyramid(whole.pyramid().scale).scale == 1


def test_a_prepared_reference_is_turned_through_all_orientations_once(heads, monkeypatch):
    jaws = cc.prepare(cut_out(heads[1].image, heads[1].landmarks["ANS"], (100, 110, 110)))
    grid = Grid.of(heads[0].image)
    turned = Grid(grid.shape, affine(Rotation.from_rotvec([1, 1, 0]).as_matrix(), 0) @ grid.to_world)
    seen, features = [], Describer.features
    monkeypatch.setattr(Describer, "features", lambda self, *rest: seen.append(self) or features(self, *rest))
    counts, arrivals = [], []
    for _ in range(2):
        seen.clear()
        arrivals.append(cc.match(jaws, turned.image(voxels_of(heads[0].image))).transfer_points(points_of(heads[1])))
        counts.append(sum(describer.pyramid is jaws.pyramid() for describer in seen))
    assert counts[0] - counts[1] >= 300
    assert np.array_equal(*arrivals)


@pytest.mark.parametrize("seed", range(2))
def test_a_small_field_of_view_is_found_in_any_pose_in_either_role(heads, reference, seed):
    rng, part = np.random.default_rng(seed), cut_out(heads[1].image, heads[1].landmarks["ANS"], (100, 110, 110))
    pose = affine(Rotation.random(random_state=rng).as_matrix(), rng.uniform(-400, 400, 3))
    grid = Grid(Grid.of(part).shape, pose @ Grid.of(part).to_world)
    truth, posed = apply_affine(pose, points_of(heads[1])), grid.image(voxels_of(part))
    result = cc.match(posed, reference).inverse() if seed else cc.match(reference, posed)
    carried, shown = result.transfer_points(points_of(heads[0])), grid.contains(truth)
    assert misses(carried, truth)[shown].mean() < 0.8
    expected = result.expected_error(points_of(heads[0]))
    assert expected[~shown].mean() > 2 * expected[shown].mean()


def test_the_inverse_leads_back(heads, found):
    points = points_of(heads[0])
    assert misses(found.inverse().transfer_points(found.transfer_points(points)), points).max() < 0.1
    back = voxels_of(found.inverse().transfer_labels(heads[1].labels))
    assert dice(back == 1, voxels_of(heads[0].labels) == 1) > 0.92


def test_the_transform_resamples_the_reference_onto_the_target(heads, found):
    transform, points = found.to_transform(), points_of(heads[0])
    origins = [transform.TransformPoint(point) for point in found.transfer_points(points).tolist()]
    assert misses(origins, points).mean() < 0.15


def test_a_saved_correspondence_loads_whole(heads, found, tmp_path):
    found.inverse().save(tmp_path / "pair.npz")
    loaded, points = cc.Correspondence.load(tmp_path / "pair.npz").inverse(), points_of(heads[0])
    assert np.array_equal(loaded.transfer_points(points), found.transfer_points(points))
    assert np.array_equal(loaded.expected_error(points), found.expected_error(points))
    assert sitk.Hash(loaded.transfer_labels(heads[0].labels)) == sitk.Hash(found.transfer_labels(heads[0].labels))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "pair.npz").read_bytes()[:-1000])
    with pytest.raises(cc.InputError, match=r"cut\.npz: is damaged"):
        cc.load(tmp_path / "cut.npz")


def test_points_keep_their_shape_and_unplaced_ones_stay_unplaced(found):
    assert found.transfer_points([1, 2, 3]).shape == (3,)
    assert found.transfer_points(np.empty((0, 3))).shape == (0, 3)
    assert np.isnan(found.inverse().transfer_points([[np.nan] * 3, [0, 0, 0]])).any(1).tolist() == [True, False]
    with pytest.raises(cc.InputError, match="three coordinates"):
        found.transfer_points([[1, 2]])


def test_overlapping_segments_still_overlap_and_empty_ones_stay(heads, found):
    jaw = cc.segments_of(heads[0].labels)[0]
    half = replace(jaw, mask=jaw.mask & (jaw.grid.points()[..., 0] > 0), name="left", color=(1, 0, 0))
    whole, left, empty = found.transfer_segments([jaw, half, replace(jaw, mask=jaw.mask & False)])
    whole_mask, left_mask = (paint([segment], found.target_grid, np.uint8) > 0 for segment in (whole, left))
    assert (left.name, left.color, empty.mask.any()) == ("left", (1, 0, 0), False)
    assert whole_mask[left_mask].all()
    assert left_mask.sum() / whole_mask.sum() == pytest.approx(0.5, abs=0.05)


def test_a_correction_is_met_and_draws_only_its_neighbours(heads, found):
    chin, push = heads[0].landmarks["Pog"], np.array([3.0, 0, 0])
    probes = np.array([chin, chin + np.array([0, 3, 0]), heads[0].landmarks["N"]])
    before = found.transfer_points(probes)
    moved = found.corrected([chin], [before[0] + push]).transfer_points(probes) - before
    assert moved[0] == pytest.approx(push, abs=0.01)
    assert 1 < moved[1, 0] < 3
    assert abs(moved[2]).max() < 0.01
    assert np.array_equal(found.transfer_points(probes), before)


def test_fusion_outvotes_one_wrong_reference(heads, found):
    points, jaws = points_of(heads[0]), cc.segments_of(heads[0].labels)
    fused = cc.fuse_points([found] * 3, [points, points + 12, points])[0]
    assert misses(fused, found.transfer_points(points)).mean() < 0.5
    astray = [replace(jaw, mask=np.roll(jaw.mask, 8, axis=0)) for jaw in jaws]
    voted = paint(cc.fuse_segments([found] * 3, [astray, jaws, jaws]), found.target_grid, np.uint8)
    assert dice(voted == 1, voxels_of(heads[1].labels) == 1) > 0.92


@pytest.fixture(scope="module")
def opened(heads):
    """The reference with its mandible lowered and set forward, and a block of metal in the brain."""
    grey, jaw = voxels_of(heads[0].image), voxels_of(heads[0].labels) == 1
    piece = ndimage.binary_dilation(jaw) & (voxels_of(heads[0].labels) != 2)
    after = np.where(piece, 40, grey)
    after[np.roll(piece, (-4, -2), (0, 1))] = grey[piece]
    plate = Grid.of(heads[0].image).box_around([heads[0].landmarks["N"] + np.array([0, 50, 35])], 2)
    after[plate] = 3000
    noisy = after + np.random.default_rng(0).normal(0, 20, grey.shape)
    return Grid.of(heads[0].image).image(noisy.astype(np.int16)), np.array([0, -3, -6]), plate


@pytest.mark.parametrize("labelled", [True, False])
def test_the_mandible_moves_on_its_own(heads, reference, opened, labelled):
    result = cc.match(reference, opened[0], labels=heads[0].labels if labelled else None)
    for name, shift in {"Pog": opened[1], "Go_L": opened[1], "ANS": 0, "N": 0}.items():
        assert misses(result.transfer_points(heads[0].landmarks[name]), heads[0].landmarks[name] + shift) < 0.25
    marked = sitk.Resample(result.no_counterpart(), opened[0], interpolator=sitk.sitkNearestNeighbor)
    assert np.mean(voxels_of(marked)[opened[2]] == 1) > 0.8


def test_between_people_bone_outlines_follow_the_target_and_others_are_only_carried(heads, found):
    labels, grid = voxels_of(heads[0].labels), found.reference_grid
    astray = cc.Segment(np.roll(labels == 1, 1, axis=1), grid)
    airway = cc.Segment(ndimage.binary_erosion(voxels_of(heads[0].image) < -500, iterations=1), grid, value=2)
    people = replace(found, confidence=replace(found.confidence, alike=False))
    patient = replace(found, confidence=replace(found.confidence, alike=True))
    fitted, plain = (paint(c.transfer_segments([astray]), found.target_grid, np.uint8) > 0 for c in (people, patient))
    truth = voxels_of(heads[1].labels) == 1
    assert dice(fitted, truth) > dice(plain, truth) + 0.015
    assert np.array_equal(*(c.transfer_segments([airway])[0].mask for c in (people, patient)))


def test_between_people_a_canal_is_neither_fitted_nor_overgrown_by_its_jaw(heads, found):
    jaw = cc.segments_of(heads[0].labels)[0]
    core = ndimage.binary_erosion(jaw.mask, iterations=2)
    canal, rest = replace(jaw, mask=core), replace(jaw, mask=jaw.mask & ~core)
    people, patient = (replace(found, confidence=replace(found.confidence, alike=alike)) for alike in (False, True))
    assert np.array_equal(people.transfer_segments([canal, rest])[0].mask, patient.transfer_segments([canal])[0].mask)


def test_a_mask_of_any_type_and_a_single_voxel_are_carried(heads, found):
    jaw = cc.segments_of(heads[0].labels)[0]
    as_bytes = replace(jaw, mask=np.asfortranarray(jaw.mask * np.uint8(255)))
    assert np.array_equal(*(found.transfer_segments([segment])[0].mask for segment in (jaw, as_bytes)))
    voxels = [jaw.grid.crop((slice(at, at + 1),) * 3) for at in range(10, 20)]
    specks = [cc.Segment(np.ones((1, 1, 1)), grid) for grid in voxels]
    assert all(found.transfer_segments([speck])[0].mask.any() for speck in specks)


def test_contradictions_are_refused_or_reported(heads, found):
    points = np.array([heads[0].landmarks[name] for name in ("Go_L", "Go_R")])
    with pytest.raises(cc.InputError, match="corrections 1 and 2 contradict"):
        found.corrected(points, found.transfer_points(points)[::-1])
    assert cc.fuse_points([found] * 2, [points, points + 12])[1].min() > 3


def test_every_point_of_a_labelled_jaw_follows_it(heads, reference, opened):
    result = cc.match(reference, opened[0], labels=heads[0].labels)
    inner = ndimage.binary_erosion(voxels_of(heads[0].labels) == 1)
    points = result.reference_grid.world(np.argwhere(inner)[:, ::-1])
    assert misses(result.transfer_points(points), points + opened[1]).max() < 0.3


def test_one_segment_over_both_jaws_parts_with_them(heads, reference, opened):
    jaws = voxels_of(heads[0].labels)
    result = cc.match(reference, opened[0], labels=heads[0].labels > 0)
    for jaw, shift in ((1, opened[1]), (2, 0)):
        points = result.reference_grid.world(np.argwhere(ndimage.binary_erosion(jaws == jaw))[:, ::-1])
        assert np.percentile(misses(result.transfer_points(points), points + shift), 98) < 0.2
    carried = voxels_of(result.transfer_labels(heads[0].labels > 0)) > 0
    assert dice(carried, np.roll(jaws == 1, (-4, -2), (0, 1)) | (jaws == 2)) > 0.97


@pytest.mark.parametrize("labelled", [True, False])
def test_a_chin_that_was_cut_off_and_set_forward_is_followed(heads, reference, labelled):
    grey, grid, top = voxels_of(heads[0].image), Grid.of(heads[0].image), heads[0].landmarks["Pog"]
    _, y, z = np.moveaxis(grid.points() - top, -1, 0)
    chin = ndimage.binary_dilation(voxels_of(heads[0].labels) == 1) & (z < 6) & (y < 25)
    after = np.where(chin, 40, grey)
    after[np.roll(chin, (-2, -4), (0, 1))] = grey[chin]
    target = grid.image((after + np.random.default_rng(0).normal(0, 20, grey.shape)).astype(np.int16))
    result = cc.match(reference, target, labels=heads[0].labels if labelled else None)
    for name, shift in {"Pog": [0, -6, -3], "Me": [0, -6, -3], "Go_L": 0}.items():
        assert misses(result.transfer_points(heads[0].landmarks[name]), heads[0].landmarks[name] + shift) < 0.4


def test_a_jaw_that_opened_and_grew_is_followed_without_labels(heads, reference, opened):
    grid, hinge = Grid.of(heads[0].image), heads[0].landmarks["Co_L"] * [0, 1, 1]
    growth = sitk.ScaleTransform(3, [1 / 1.03] * 3)
    growth.SetCenter(hinge.tolist())
    result = cc.match(reference, sitk.Resample(opened[0], growth, defaultPixelValue=-1000))
    for jaw, shift in ((1, opened[1]), (2, 0)):
        points = grid.world(np.argwhere(ndimage.binary_erosion(voxels_of(heads[0].labels) == jaw))[:, ::-1])
        errors = misses(result.transfer_points(points), hinge + 1.03 * (points + shift - hinge))
        assert errors.mean() < 0.45


@pytest.mark.parametrize("size", [1, 1.04])
def test_a_guessed_piece_bends_only_if_the_patient_has_grown(heads, reference, size):
    centre = heads[0].landmarks["Me"]
    growth = sitk.ScaleTransform(3, [1 / size] * 3)
    growth.SetCenter(centre.tolist())
    target = cc.prepare(sitk.Resample(heads[0].image, growth, defaultPixelValue=-1000))
    (jaw,) = territories_of(cc.segments_of(heads[0].labels)[:1], reference.pyramid()[1].grid)
    piece = Part(Motion.linear(np.eye(4)), jaw.distance, rigid=True, guessed=True)
    scans = [regions.Region(each.pyramid()) for each in (reference, target)]
    grown = refinement._grown(*scans, cc.match(reference, target).mapping, piece)
    points = np.array([heads[0].landmarks[name] for name in ("Me", "Pog", "Go_L")])
    assert grown.rigid == (size == 1)
    assert misses(grown.motion.forward(points), centre + size * (points - centre)).max() < 0.6


def test_a_correction_between_parted_jaws_changes_sides_and_bends_neither(heads, reference, opened):
    result, jaws = cc.match(reference, opened[0], labels=heads[0].labels), voxels_of(heads[0].labels)
    upper = result.reference_grid.world(np.argwhere(jaws == 2)[:, ::-1])
    touching = result.reference_grid.world(
        np.argwhere((jaws == 2) & ndimage.binary_dilation(jaws == 1, iterations=2))[:1, ::-1]
    )
    corrected = result.corrected(touching, touching + opened[1])
    assert misses(corrected.transfer_points(touching), touching + opened[1]) < 0.01
    others = upper[misses(upper, touching) > 4]
    assert misses(corrected.transfer_points(others), result.transfer_points(others)).max() < 0.1


@pytest.mark.parametrize("softer", ["reference", "target"])
def test_a_softer_scan_does_not_pass_for_growth(heads, softer):
    scans = {"reference": heads[0].image, "target": heads[0].image}
    scans[softer] = sitk.SmoothingRecursiveGaussian(heads[0].image, 1.5)
    points = points_of(heads[0])
    assert misses(cc.match(**scans).transfer_points(points), points).mean() < 0.3


def test_a_further_softer_target_has_no_patches_of_the_reference_cut_again(heads, reference, monkeypatch):
    softer = cc.prepare(sitk.SmoothingRecursiveGaussian(heads[0].image, 1.5))
    cc.match(reference, softer)
    cut, cut_patches = [], regions.cut_patches
    monkeypatch.setattr(regions, "cut_patches", lambda volume, *rest: cut.append(volume) or cut_patches(volume, *rest))
    further = cc.prepare(sitk.SmoothingRecursiveGaussian(heads[0].image, 1.49))
    cc.match(reference, further)
    assert cut
    assert set(cut) <= set(further.pyramid().levels.values())


def test_a_point_on_an_even_wall_or_in_a_changed_place_is_vaguer_than_one_on_a_corner():
    z, y, x = np.indices((30, 30, 30)) - 15
    corner, wall = (
        Volume(ndimage.gaussian_filter(np.where(bone, 3, 1).astype(np.float32), 0.7), Grid(x.shape, np.eye(4)))
        for bone in ((x < 0) & (y < 0) & (z < 0), x < 0)
    )
    at = np.full((1, 3), 14.0)
    firm, sliding, changed = (
        vagueness(one, at, other, at, np.eye(3))[0] for one, other in ((corner, corner), (wall, wall), (corner, wall))
    )
    assert min(sliding, changed) > 2 * firm
    turn = Rotation.from_euler("xyz", [20, 70, -40], degrees=True).as_matrix()
    turned = Volume(wall.values, Grid(x.shape, affine(turn, 0)))
    assert vagueness(corner, at, turned, at @ turn.T, turn)[0] == pytest.approx(changed, rel=1e-3)


def test_the_expected_error_is_the_same_both_ways_and_falls_at_a_correction(heads, found):
    points = points_of(heads[0])
    expected, arrivals = found.expected_error(points), found.transfer_points(points)
    assert found.inverse().expected_error(arrivals) == pytest.approx(expected, rel=0.05)
    far = found.reference_grid.corners()[:1]
    assert found.corrected(far, found.transfer_points(far)).expected_error(far) < found.expected_error(far)


def a_ball_in_a_shell():
    radius = np.linalg.norm(np.indices((60, 60, 60)) - 29.5, axis=0)
    return Grid(radius.shape, np.diag([2.0, 2, 2, 1])).image(
        np.select([abs(radius - 20) < 2, radius < 26], [1200, 0], -1000)
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: sitk.Image(64, 64, 64, sitk.sitkInt16),
        lambda: sitk.GetImageFromArray(np.random.default_rng(0).normal(0, 300, (80, 80, 80))),
        a_ball_in_a_shell,
    ],
    ids=["blank", "noise", "test object"],
)
def test_what_is_no_anatomy_is_refused(reference, make):
    with pytest.raises(cc.NoCommonAnatomyError):
        cc.match(reference, make())


def test_parts_of_a_head_that_do_not_overlap_are_refused(heads):
    chin = cut_out(heads[0].image, heads[0].landmarks["Me"], (100, 100, 50))
    with pytest.raises(cc.NoCommonAnatomyError, match="no anatomy in common"):
        cc.match(chin, cut_out(heads[1].image, heads[1].landmarks["N"], (100, 140, 50)))


def test_unusable_inputs_are_named(heads, reference):
    with pytest.raises(cc.InputError, match="the target is not a 3D volume"):
        cc.match(reference, heads[1].image[:, :, 5])
    with pytest.raises(cc.InputError, match="the reference has several values per voxel"):
        cc.match(sitk.Compose([heads[0].image] * 3), reference)
    elsewhere = sitk.Image(heads[0].labels)
    elsewhere.SetOrigin((500, 500, 500))
    with pytest.raises(cc.InputError, match="reference"):
        cc.match(reference, reference, labels=elsewhere)
