"""The first paper's equations, against small cases worked out without the code under test."""

import math

import numpy as np
import pytest
from cbct_correspondence.forest.consistency import (
    grow_regression,
    interpolated,
    pair_features,
    soft_labels,
    stay_linked,
)
from cbct_correspondence.forest.growth import Level
from cbct_correspondence.forest.orthogonal import MixedCriterion, grow_orthogonal, trace_criterion
from cbct_correspondence.forest.weak_labels import Placed, WeakLabels, confidence_scores
from cbct_correspondence.matching import LeafIndex

VALUES = np.array([[0, 0], [2, 0], [10, 0], [10, 4]], np.float32)
NODE = Level.root(np.arange(4))
TESTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.uint8)  # The first parts the near pairs; the second mixes them.


def mixed(penalised=(0, 0, 0, 0), labels=(0, 0, 1, 1), weights=(1.0, 0.5)):
    return MixedCriterion(VALUES, np.array(penalised, np.uint8), np.array(labels, np.int32), np.array(weights))


def placed(leaves, centres):
    leaves = [np.array(scan, np.int32) for scan in leaves]
    return Placed(leaves, [LeafIndex.of(own, 30, at) for own, at in zip(leaves, centres, strict=True)])


def test_the_trace_criterion_is_the_weighted_variance_of_the_children():
    assert trace_criterion(VALUES)(NODE, TESTS)[0] == pytest.approx([-(1 + 4) / 2, -(25 + 20) / 2])


def test_equation_2_weighs_each_class_by_its_confidence():
    entropy = (1 + 0.5) * 0.5 * math.log(2)
    assert mixed().class_gains(NODE, TESTS)[0] == pytest.approx([entropy, 0], abs=1e-6)


def test_equation_2_ignores_samples_without_a_label():
    node, second_split = (2 * math.log(3 / 2) + 0.5 * math.log(3)) / 3, 2 / 3 * 0.75 * math.log(2)
    assert mixed(labels=(0, 0, 1, -1)).class_gains(NODE, TESTS)[0] == pytest.approx([node, node - second_split])


def test_equation_3_weighs_a_badly_clustered_sample_six_times():
    left = (1 * (12 / 7) ** 2 + 36 * (2 / 7) ** 2) / 7**2  # The weighted mean of 0 and 2 is 12 / 7.
    right = (2**2 + 2**2) / 2**2
    assert mixed((0, 1, 0, 0)).cluster_gains(NODE, TESTS)[0, 0] == pytest.approx(-math.log(left) - math.log(right))


def test_the_mixed_gain_divides_each_part_by_its_gain_at_the_root():
    criterion = MixedCriterion(VALUES / 10, np.zeros(4, np.uint8), np.array([0, 0, 1, 1], np.int32), np.ones(2))
    best, worse = -math.log(0.005 * 0.02), -math.log(0.125 * 0.1)
    assert criterion(NODE, TESTS)[0] == pytest.approx([1, worse / best / 2], rel=1e-4)
    assert criterion(NODE, TESTS[:, 1:].copy())[0] == pytest.approx([worse / best / 2], rel=1e-4)


def test_equation_1_counts_the_anchors_from_which_a_label_is_as_far_in_both_scans():
    here = np.array([[0.0, 0, 0], [10, 0, 0], [20, 0, 0], [5, 0, 0], [30, 0, 0]])
    there = 2 * here + 7  # Size and position do not matter.
    there[3] = 2 * np.array([15, 0, 0]) + 7  # Still 5 from the middle anchor, but 10 out for the other two.
    there[4, 0] += 2 * 2.9  # Within eta of the median distance, which is 10.
    assert confidence_scores(here, there, np.arange(3), 1) == pytest.approx([1, 1, 1, 1 / 3, 1])


def test_weak_labels_follow_the_reference_and_doubtful_ones_are_penalised():
    own = np.arange(3), np.ones(3), np.ones(3)
    other = np.array([2, 2, 0]), np.array([0.9, 0.3, 0.5]), np.array([0.8, 0.1, 0.2])
    weak = WeakLabels.of([own, other], [slice(0, 3), slice(4, 7)], 8)
    assert weak.labels.tolist() == [0, 1, 2, -1, 2, -1, 0, -1]
    assert weak.penalised.tolist() == [0, 0, 0, 0, 1, 0, 0, 0]
    assert weak.class_weights.tolist() == [1, 0.5, 0.5]


def test_the_reference_is_the_scan_whose_labels_agree_most():
    # Two trees. The middle scan shares one with each of the others, which share none.
    scans = placed([[[0, 1], [14, 15]], [[0, 1], [10, 11]], [[2, 3], [10, 11]]], [np.zeros((2, 3))] * 3)
    assert [scans.agreement(scan) for scan in range(3)] == [2, 4, 2]
    assert scans.choose_reference() == 1


def test_a_soft_label_is_the_product_of_both_ends_scores():
    here = np.random.default_rng(0).uniform(0, 100, (20, 3))
    here[19] = 1000
    there = np.vstack([here[:19], [-5000] * 3])
    starts, ends, labels = soft_labels(placed([[range(20)]] * 2, [here, there]), 0, 1)
    assert starts.tolist() == ends.tolist() == list(range(20))
    assert labels == pytest.approx([0.95**2] * 19 + [0.05**2])


def test_the_features_of_a_pair_are_its_difference_and_its_place():
    assert pair_features(np.array([[0.0, 0]]), np.array([[6.0, 8]])).tolist() == [[10, 3, 4]]


def test_the_regression_forest_learns_a_step():
    features = np.random.default_rng(0).random((2000, 3), np.float32)
    forest = grow_regression(features, np.where(features[:, 0] < 0.5, 0.9, 0.05), 0)
    ends = np.array([[0.5, 0.5], [0.5, 0.5]], np.float32), np.array([[0.5, 0.6], [0.5, 1.3]], np.float32)
    assert forest.scores(*ends) == pytest.approx([0.9, 0.05], abs=0.01)


def test_matches_below_a_tenth_are_unlinked_but_never_all():
    assert stay_linked(np.array([0.09, 0.11, 0.5])).tolist() == [False, True, True]
    assert stay_linked(np.linspace(0, 0.05, 20)).sum() == 2


def test_an_unlinked_match_is_interpolated_from_its_neighbours():
    here = np.array([[0.0, 0, 0], [7, 0, 0], [-14, 0, 0]])
    there = here + np.array([[99, 99, 99], [0, 1, 0], [0, 4, 0]])
    expected = (math.exp(-1) * 1 + math.exp(-2) * 4) / (math.exp(-1) + math.exp(-2))
    assert interpolated(here, there, np.array([False, True, True]), 7)[0] == pytest.approx([0, expected, 0])


def test_a_clustering_tree_keeps_clusters_apart():
    random = np.random.default_rng(0)
    cluster = random.integers(4, size=400)
    samples = (random.normal(size=(400, 2)) + 30 * np.column_stack([cluster % 2, cluster // 2])).astype(np.float32)
    tree = grow_orthogonal(samples, np.arange(2), 60, trace_criterion(samples), random)
    assert tree.is_sound(2)
    assert len(set(zip(cluster, tree.leaves(samples)[0], strict=True))) == tree.leaf_count == 4
