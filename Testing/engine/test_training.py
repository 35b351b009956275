"""Training, updating and running forests, in Python and the shell, on synthetic heads."""

import json
import zipfile
from functools import cache
from pathlib import Path

import cbct_correspondence as cc
import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.cli import main
from cbct_correspondence.features import FeatureSettings
from cbct_correspondence.forest.training import list_scans
from cbct_correspondence.methods import SHIPPED_PATH, VARIANTS
from cbct_correspondence.synthetic import synthetic_pair

OPENKBP = Path(__file__).parents[3] / "shared" / "data" / "openkbp"


@cache
def a_pair(seed=0):
    return synthetic_pair(seed, spacing=3.0)


def scans(seed=1):
    return [head.image for head in a_pair(seed)]


@cache
def a_forest(method):
    return cc.train(scans(), method, trees=16, rounds=1)


def dice(one, other):
    one, other = (sitk.GetArrayFromImage(labels) == 1 for labels in (one, other))
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def supervoxel_dice(forest):
    reference, target = a_pair()
    matches = cc.match_supervoxels(reference.image, target.image, forest)
    return dice(matches.transfer_labels(reference.labels), target.labels)


def same(one, other):
    return all(np.array_equal(array, other.trees.arrays()[name]) for name, array in one.trees.arrays().items())


@pytest.fixture
def scan_files(tmp_path):
    (folder := tmp_path / "Jane Doe").mkdir()
    for number, image in enumerate(scans()):
        sitk.WriteImage(image, folder / f"Jane Doe {number}.nii.gz")
    return sorted(folder.iterdir())


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_carries_labels_and_survives_its_file(variant, tmp_path):
    a_forest(variant).save(tmp_path / "forest.npz")
    loaded = cc.Forest.load(tmp_path / "forest.npz")
    assert (loaded.variant, loaded.method, loaded.tree_count, loaded.scan_count) == (variant, VARIANTS[variant], 16, 2)
    assert supervoxel_dice(loaded) == supervoxel_dice(a_forest(variant)) > 0.5


def test_each_variant_adds_something_to_the_one_before():
    for simpler, fuller in [("dpc", "ir"), ("ir", "ir-ss"), ("ir-ss", "ofts"), ("clurf", "mmrf")]:
        assert not same(a_forest(simpler), a_forest(fuller))
    assert supervoxel_dice(a_forest("mmrf-cr")) != supervoxel_dice(a_forest("mmrf"))


@pytest.mark.parametrize("method", ["oblique", "mixed-metric"])
def test_the_same_scans_give_the_same_forest_and_another_seed_another(method):
    one, again, other = (cc.train(scans(), method, trees=2, rounds=1, seed=seed) for seed in (0, 0, 1))
    assert same(one, again) and not same(one, other)


@pytest.mark.parametrize("variant", ["ofts", "mmrf-cr"])
def test_a_trained_forest_finds_a_head_that_lies_upside_down(variant):
    reference, target = a_pair()
    turned = sitk.Image(target.image)
    turned.SetDirection((-1, 0, 0, 0, 1, 0, 0, 0, -1))
    points, origin = np.array(list(reference.landmarks.values())), np.array(turned.GetOrigin())
    truth = (np.array(list(target.landmarks.values())) - origin) * (-1, 1, -1) + origin
    found = cc.match(reference.image, turned, a_forest(variant)).transfer_points(points)
    assert np.linalg.norm(found - truth, axis=1).mean() < 3


@pytest.mark.parametrize("method", ["oblique", "mixed-metric"])
@pytest.mark.parametrize("features", ["papers", FeatureSettings(30, appearance=False, shells=((9, 4, 3),))])
def test_other_features_train_too(method, features, tmp_path):
    forest = cc.train(scans(), method, features=features, trees=2, rounds=1, leaf_size=1000)
    forest.save(tmp_path / "forest.npz")
    assert cc.Forest.load(tmp_path / "forest.npz").settings == forest.settings != FeatureSettings()


def test_an_update_moves_the_hyperplanes_of_a_copy_and_keeps_the_trees_shape(tmp_path):
    forest = a_forest("ofts")
    forest.save(tmp_path / "before.npz")
    updated = cc.update(forest, scans(2))
    assert same(forest, cc.Forest.load(tmp_path / "before.npz")) and not same(forest, updated)
    assert same(updated, cc.update(tmp_path / "before.npz", scans(2)))
    assert updated.scan_count == 4 and np.array_equal(updated.trees.children, forest.trees.children)
    assert supervoxel_dice(cc.update(updated, scans(2)[0])) > 0.5


def test_a_forest_that_cannot_be_updated_says_why():
    with pytest.raises(cc.InputError, match="cannot be updated: it is a mixed-metric forest"):
        cc.update(a_forest("clurf"), scans())
    with pytest.raises(cc.InputError, match=r"forest\.npz: cannot be updated: it was saved without"):
        cc.update(SHIPPED_PATH, scans())


def test_the_shipped_forest_is_small():
    assert SHIPPED_PATH.stat().st_size < 5e6 and cc.Forest.shipped().method == "oblique"


@pytest.mark.parametrize("method", ["oblique", "mixed-metric"])
def test_progress_rises_and_can_cancel(method):
    shares = []
    cc.train(scans(), method, trees=2, rounds=1, progress=lambda _, done: shares.append(done))
    assert np.diff(shares).min() > -1e-9 and shares[0] == 0 and 0.25 < shares[-1] <= 1

    def cancel(stage, _):
        if stage == "Growing trees":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cc.train(scans(), method, progress=cancel)


def test_a_folder_stands_for_its_image_files_or_its_patients(tmp_path):
    for name in ("a/1.dcm", "a/more/2.dcm", "b/x.nrrd", "b/x.seg.nrrd", "b/._x.nrrd", "b/Y.NII.GZ", ".DS_Store"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert set(list_scans(tmp_path)) == {tmp_path / name for name in ("a", "b/x.nrrd", "b/Y.NII.GZ")}
    assert list_scans([tmp_path / "a"]) == [tmp_path / "a"]


def test_a_bad_scan_is_named_before_the_long_part(scan_files, tmp_path):
    (cut := tmp_path / "cut.nii.gz").write_bytes(scan_files[0].read_bytes()[:30])
    stages = set()
    with pytest.raises(cc.InputError, match=r"cut\.nii\.gz"):
        cc.train([*scan_files, cut], progress=lambda stage, _: stages.add(stage))
    assert stages == {"Checking the scans"}
    with pytest.raises(cc.InputError, match="scan 3: is blank"):
        cc.train([*scans(), scans()[0] * 0], progress=lambda stage, _: stages.add(stage))
    assert "Growing trees" not in stages


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (0, {}, "no scans"),
        (1001, {}, "limit of 1,000"),
        (1, {"method": "mixed-metric"}, "at least two"),
        (1, {"method": "deep"}, "choose from oblique"),
        (1, {"features": "deep"}, "choose from signed"),
        (1, {"trees": 0}, "trees must be"),
    ],
)
def test_impossible_requests_are_refused(count, options, message):
    with pytest.raises(cc.InputError, match=message):
        cc.train(scans()[:1] * count, **options)


@pytest.mark.parametrize(
    "damage",
    [
        lambda arrays: arrays["children"].put(0, 0),
        lambda arrays: arrays["channels"].put(0, 999),
        lambda arrays: arrays["gain"].put(0, np.nan),
        lambda arrays: arrays["consistency_channels"].put(0, 999),
        lambda arrays: arrays.update(consistency_values=np.zeros(3)),
        lambda arrays: arrays.pop("thresholds"),
        lambda arrays: arrays.update(header=str(arrays["header"]).replace("7.0", "0.01")),
    ],
)
def test_a_damaged_forest_is_refused(damage, tmp_path):
    a_forest("mmrf-cr").save(path := tmp_path / "forest.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    damage(arrays)
    np.savez(path, **arrays)
    with pytest.raises(cc.InputError, match=r"forest\.npz: is damaged"):
        cc.Forest.load(path)


def test_the_shell_trains_updates_and_runs_a_forest_that_holds_no_name(scan_files, tmp_path, capsys):
    first, second, folder = tmp_path / "new" / "first.npz", tmp_path / "second.npz", scan_files[0].parent
    assert main(["train", str(folder), "--method", "ir-ss", "--trees", "16", "--output", str(first)]) == 0
    assert same(cc.Forest.load(first), a_forest("ir-ss"))
    assert main(["update", str(first), str(scan_files[0]), "--output", str(second)]) == 0
    assert "16 trees, 3 scans" in capsys.readouterr().out
    with zipfile.ZipFile(second) as archive, np.load(second) as stored:
        assert not any(b"Jane" in archive.read(name) for name in archive.namelist())
        assert json.loads(str(stored["header"])).keys() == {"format", "version", "variant", "scan_count", "settings"}

    sitk.WriteImage(a_pair(1)[0].labels, labels := tmp_path / "labels.nrrd")
    options = ["--labels", labels, "--forest", second, "--output", tmp_path / "out"]
    assert main(["supervoxels", *map(str, [*scan_files, *options])]) == 0
    assert dice(sitk.ReadImage(tmp_path / "out" / "labels.nrrd"), a_pair(1)[1].labels) > 0.5


def test_the_shell_replaces_no_input_and_no_earlier_forest(scan_files, tmp_path, capsys):
    a_forest("ofts").save(forest := tmp_path / "forest.npz")
    before = forest.read_bytes(), scan_files[0].read_bytes()
    assert main(["train", str(scan_files[0]), "--output", str(forest)]) == 1
    assert main(["update", str(forest), str(scan_files[0]), "--output", str(forest), "--replace"]) == 1
    assert main(["train", str(scan_files[0].parent), "--output", str(scan_files[0]), "--replace"]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 3
    assert (forest.read_bytes(), scan_files[0].read_bytes()) == before


@pytest.mark.skipif(not OPENKBP.is_dir(), reason="needs the public scans")
def test_forests_of_eight_patients_serve_two_others():
    folders = sorted(OPENKBP.iterdir())
    files = [folder / "image.nii.gz" for folder in folders]
    reference, target = (cc.prepare(sitk.ReadImage(file)) for file in files[10:])
    labels, truth = (sitk.ReadImage(folder / "labels.nii.gz") for folder in folders[10:])
    oblique, mixed = cc.train(files[:8], "ir-ss"), cc.train(files[:8], "mixed-metric", rounds=1)
    for forest in (oblique, cc.update(oblique, files[8:10]), mixed):
        assert dice(cc.match(reference, target, forest, labels=labels).transfer_labels(labels), truth) > 0.82
