"""The second paper's equations, against small cases worked out without the code under test."""

import math

import numpy as np
import pytest
from cbct_correspondence.forest import hyperplanes as planes
from cbct_correspondence.forest.bound import learning_bound
from cbct_correspondence.forest.growth import Level
from cbct_correspondence.forest.model import Memory
from cbct_correspondence.forest.oblique import lowest_bounds
from cbct_correspondence.forest.online import absorb
from cbct_correspondence.forest.trees import Trees


def a_node(points):
    points = np.array(points, np.float32).reshape(len(points), -1)
    return Level.root(np.arange(len(points))), np.ascontiguousarray(points.T)


def moments(points, labels):
    return planes.moments_of(*a_node(points), np.array(labels))


def test_the_dominant_component_is_that_of_the_centred_samples():
    level, data = a_node(np.array([[-6, -8], [6, 8], [4, -3], [-4, 3]]) + np.array([100, -50]))
    whole = planes.moments_of(level, data)
    component = planes.dominant_component(planes.scatter_about(whole, planes.mean_of(whole)))
    assert component[0] == pytest.approx([0.6, 0.8], abs=1e-5)


def test_equation_1_parts_by_the_sign_along_the_component():
    level, data = a_node([[11, 0], [9, 5], [12, -5], [8, 0]])
    sides = planes.component_sides(level, data, np.array([[1.0, 0]]), np.array([[10.0, 0]]))
    assert sides.tolist() == [True, False, True, False]


def test_refinement_moves_a_sample_to_the_nearer_centroid():
    points = [0, 0, 0, 0, 4, 20, 20]  # Centroids 0 and 44 / 3, so 4 is nearer to the first.
    sides = planes.centroid_sides(*a_node(points), moments(points, [-1, -1, -1, -1, 1, 1, 1]))
    assert sides.tolist() == [False] * 5 + [True] * 2


def test_equation_2_is_the_ridge_solution():
    # [[10 + 1, 4], [4, 2 + 1]] (w, -b) = (2, 0)
    normal, scalar = planes.ridge_plane(moments([1, 3], [-1, 1]))
    assert (normal[0, 0], scalar[0]) == pytest.approx((6 / 17, 8 / 17))


def test_relabelling_gives_the_moments_of_the_new_labels():
    points, sides = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 3 == 0
    relabelled = planes.relabelled(planes.moments_of(*a_node(points)), *a_node(points), sides)
    design = np.column_stack([points, np.ones(30), 2.0 * sides - 1])
    assert relabelled[0] == pytest.approx(design.T @ design, abs=1e-4)


def test_the_scalar_search_leaves_the_least_trace_over_all_channels():
    # The widest gap along the normal is after 2, but only a cut after 7 parts the second channel.
    level, data = a_node([[0, 0], [1, 0], [2, 0], [6, 0], [7, 0], [8, 50], [9, 50]])
    normal = np.array([[1.0, 0]])
    assert 7 <= planes.best_scalar(level, data, normal, np.array([1]))[0] < 8
    assert 6 <= planes.best_scalar(level, data, normal, np.array([3]))[0] < 7
    assert np.isnan(planes.best_scalar(level, data, normal, np.array([4]))[0])


@pytest.mark.parametrize("copies", [1, 500])
def test_equation_4_on_a_tree_of_two_leaves(copies):
    arrays = {"roots": [0], "children": [[-1, -2]], "channels": [[0]], "weights": [[2]], "thresholds": [10]}
    samples, n = np.array([[0, 0], [2, 0], [10, -2], [10, 2]] * copies, np.float32), 4 * copies
    expected = (1**2 + 2**2) / n
    for radius in (1, 2):
        expected += 4 * math.sqrt(math.pi / 2) * radius**2 / (n / 2) ** 1.5
        growth = math.log(math.e / 0.5) + math.log(1 + 2 * radius) + math.log(2 / math.sqrt(n))
        expected += math.sqrt(2 * max(growth, 0) / n)  # Negative for the smaller leaf of many samples.
    assert learning_bound(Trees.of(arrays), samples, np.arange(n), np.arange(2)) == pytest.approx(expected, rel=1e-5)


def test_selection_keeps_the_lowest_bounds_among_trees_of_the_same_channels():
    assert lowest_bounds([5, 1, 2, 6, 30, 20], [7, 7, 7, 7, 9, 9], 2) == [1, 2, 5]


def test_equation_5_turns_the_component_towards_the_new_samples():
    before = moments([[-1, 0], [1, 0]], [-1, 1])
    # S^T S p = (2, 2) and gamma = 1 / 4, so p becomes (1.5, 0.5).
    _, component = absorb(*a_node([[1, 1], [-1, -1]]), before, np.array([[1.0, 0]]))
    assert component[0] == pytest.approx(np.array([3, 1]) / math.sqrt(10))


def test_equation_6_leaves_out_samples_on_which_the_tests_disagree():
    old, labels = [0, 0, 0, 10], [-1, -1, -1, 1]
    # The mean becomes 25 / 7 and the centroids' midpoint is 5, so 4 gets no label.
    after, _ = absorb(*a_node([2, 4, 9]), moments(old, labels), np.array([[1.0]]))
    assert after[0].tolist() == [[185, 21, 17], [21, 6, -2], [17, -2, 6]]


def test_the_updated_ridge_solution_equals_one_fit_to_all_samples_and_equation_8():
    random = np.random.default_rng(1)
    labels = random.choice([-1, 1], 300)
    points = (random.normal(size=(300, 12)) + 4 * labels[:, None]).astype(np.float32)
    component = np.full((1, 12), 12**-0.5)
    stored = Memory(Memory.packed(moments(points[:200], labels[:200])), component).unpacked(np.array([0]))
    normal, scalar = planes.ridge_plane(absorb(*a_node(points[200:]), stored, component)[0])

    design = np.column_stack([points, -np.ones(300)])
    at_once = np.linalg.lstsq(np.vstack([design, np.eye(13)]), np.r_[labels, np.zeros(13)])[0]
    assert np.r_[normal[0], scalar] == pytest.approx(at_once, abs=1e-6)

    old, new = design[:200], design[200:]
    a = np.linalg.inv(old.T @ old + np.eye(13))
    w, c = a @ old.T @ labels[:200], -a @ new.T @ np.linalg.inv(np.eye(100) + new @ a @ new.T) @ new
    assert np.r_[normal[0], scalar] == pytest.approx(w + c @ w + (a + c @ a) @ new.T @ labels[200:], abs=1e-6)
