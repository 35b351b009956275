"""Growing the mixed-metric forest (Pei et al., MICCAI 2017): a clustering forest, reinforced by its own labels."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..compute import in_parallel
from ..methods import Recipe
from ..progress import Progress, silent
from .consistency import grow_consistency
from .growth import SAMPLES_PER_TREE, each_tree, part_of
from .model import Forest
from .orthogonal import MixedCriterion, grow_orthogonal, trace_criterion
from .samples import TrainingSet
from .trees import Trees
from .weak_labels import Placed, WeakLabels


def grow_mixed_metric(training: TrainingSet, recipe: Recipe, progress: Progress = silent) -> Forest:
    *_, trees = reinforcements(training, recipe, part_of(progress, 0, 0.95))
    consistency = None
    if recipe.variant == "mmrf-cr":
        consistency = grow_consistency(trees, training, recipe.seed, part_of(progress, 0.95, 1))
    return Forest.grown(recipe.variant, training, trees, consistency=consistency)


def reinforcements(training: TrainingSet, recipe: Recipe, progress: Progress = silent) -> Iterator[Trees]:
    """The clustering forest, and then the forest of each round."""
    rounds, weak, reference = 0 if recipe.variant == "clurf" else recipe.rounds, None, None
    for done in range(rounds + 1):
        stage = f"Reinforcing, round {done} of {rounds}" if done else "Growing trees"
        step = part_of(progress, done / (rounds + 1), (done + 1) / (rounds + 1))
        trees = Trees.joined(each_tree(partial(_grow, training, recipe, weak), range(recipe.trees), stage, step))
        yield trees
        if done < rounds:
            step("Labelling the scans", 1)
            placed = Placed.of(trees, training)
            reference = placed.choose_reference() if reference is None else reference
            matches = in_parallel(partial(placed.scored_match, reference), range(len(training.scans)))
            weak = WeakLabels.of(matches, training.scans, len(training.samples))


def _grow(training: TrainingSet, recipe: Recipe, weak: WeakLabels | None, number: int) -> Trees:
    random, pool, count = np.random.default_rng([recipe.seed, number]), training.pool(number), len(training.samples)
    # Without replacement: copies of one sample have no spread.
    rows = random.choice(count, min(count, SAMPLES_PER_TREE), replace=False)
    samples = training.samples[rows]
    values = samples.take(pool, axis=1)
    if weak is None:
        criterion = trace_criterion(values)
    else:
        criterion = MixedCriterion(values, weak.penalised[rows], weak.labels[rows], weak.class_weights)
    return grow_orthogonal(samples, pool, max(recipe.leaf_size * len(rows) // SAMPLES_PER_TREE, 2), criterion, random)
