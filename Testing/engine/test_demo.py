import re

import numpy as np
import pytest
import SimpleITK as sitk
from cbct_correspondence.cli import main
from cbct_correspondence.grid import Grid
from cbct_correspondence.synthetic import synthetic_pair
from scipy import ndimage


@pytest.mark.parametrize("seed", range(3))
def test_true_landmarks_lie_on_their_jaws_surface_in_both_heads(seed):
    for head in synthetic_pair(seed, spacing=2.0):
        grid, labels = Grid.of(head.labels), sitk.GetArrayFromImage(head.labels)
        assert grid.contains(list(head.landmarks.values())).all()
        assert head.landmarks["Go_L"][0] > head.landmarks["Go_R"][0]
        for value, names in [(1, ["B", "Pog", "Me", "Go_L", "Co_R"]), (2, ["A", "Or_L", "Or_R"])]:
            indices = grid.index([head.landmarks[name] for name in names])[:, ::-1].T
            share = ndimage.map_coordinates(ndimage.gaussian_filter((labels == value) * 1.0, 0.7), indices, order=1)
            assert ((share > 0.15) & (share < 0.75)).all()


def test_a_seed_always_gives_the_same_heads():
    first, again, other = (sitk.Hash(synthetic_pair(seed, spacing=4.0)[1].image) for seed in (1, 1, 2))
    assert first == again != other


def test_the_demo_says_what_it_is_scores_well_and_draws_a_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cbct-demo").mkdir()
    assert main(["demo"]) == 0
    text = capsys.readouterr().out
    assert "synthetic" in text
    assert float(re.search(r"Mandible Dice: ([\d.]+)", text)[1]) > 0.93
    assert float(re.search(r"mean ([\d.]+) mm", text)[1]) < 1
    red, _, blue = np.moveaxis(sitk.GetArrayFromImage(sitk.ReadImage("cbct-demo-2/demo.png")).astype(int), -1, 0)
    target_row = (red - blue)[len(red) // 2 :]
    assert min((target_row > 50).sum(), (target_row < -50).sum()) > 5000
