import cbct_correspondence
import pytest
import SimpleITK as sitk
from cbct_correspondence.errors import InputError
from CBCTCorrespondenceLib.logic.forests import factsOf
from CBCTCorrespondenceLib.logic.settings import Settings
from CBCTCorrespondenceLib.logic.stages import translatedStage

from CBCTCorrespondence import Reference


@pytest.fixture
def chins(heads):
    return [head.image[12:-12, :46, :31] for head in heads]


def agrees_with_the_engine(facts):
    forest = cbct_correspondence.Forest.load(facts.path)
    expected = forest.method, forest.tree_count, forest.scan_count, forest.why_not_updatable is None
    return (facts.method, facts.treeCount, facts.scanCount, facts.whyNotUpdatable is None) == expected


def test_a_forest_is_trained_on_a_volume_and_a_folder_and_then_updated(logic, make, chins, tmp_path):
    (tmp_path / "scans").mkdir()
    sitk.WriteImage(chins[1], tmp_path / "scans" / "b.nrrd")
    volume = make.volume(chins[0], "A")

    first = logic.train([volume, tmp_path / "scans"], tmp_path / "new folder" / "first.npz")
    before = first.path.read_bytes()
    second = logic.update(first.path, volume, tmp_path / "second.npz")

    assert [(each.method, each.scanCount) for each in (first, second)] == [("oblique", 2), ("oblique", 3)]
    assert all(map(agrees_with_the_engine, (first, second, factsOf())))
    with pytest.raises(InputError, match="is an input"):
        logic.update(first.path, volume, first.path, replace=True)
    assert first.path.read_bytes() == before


def test_what_is_wrong_is_named_and_nothing_is_written(logic, make, chins, tmp_path):
    good, blank = make.volume(chins[0], "Good"), make.volume(sitk.Image([40, 40, 40], sitk.sitkInt16), "Blank")
    (tmp_path / "taken.npz").write_text("mine")
    output = tmp_path / "forest.npz"

    for message, arguments in [
        ("^Blank: ", ([good, blank], output)),
        ("no scans", ([], output)),
        ("absent.nrrd", (tmp_path / "absent.nrrd", output)),
        ("at least two", (good, output, "mixed-metric")),
        ("exists already", (good, tmp_path / "taken.npz")),
        ("where a folder is needed", (good, tmp_path / "taken.npz" / "forest.npz")),
        ("ends in .npz", (good, tmp_path)),
    ]:
        with pytest.raises(InputError, match=message):
            logic.train(*arguments)
    with pytest.raises(InputError, match="Train your own"):
        logic.update(factsOf().path, good, output)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("taken.npz", "mine")]


def test_a_damaged_forest_is_named_before_apply(pair, scene, tmp_path):
    settings = Settings.of(scene)
    settings.reference, settings.target, settings.forest = (
        Reference(pair.reference),
        pair.target,
        str(tmp_path / "f.npz"),
    )
    (tmp_path / "f.npz").write_text("no forest")
    assert "f.npz: is damaged" in settings.whatIsMissing()


def test_stages_with_numbers_keep_them_through_translation():
    assert translatedStage("Case 2 of 10: refining") == "Case 2 of 10: Refining"
    assert translatedStage("Collecting {numba}") == "Collecting {numba}"
