"""Growing the mixed-metric forest (Pei et al., MICCAI 2017): a clustering forest, reinforced by its own labels."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..compute import in_parallel
from ..methods import Recipe
from ..progress import Progress, silent
from .consistency import grow_consistency
from .growth import SAMPLES_PER_TREE, each_tree, part_of
from .model import Forest
from .orthogonal import Criterion, MixedCriterion, grow_orthogonal, trace_criterion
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
        trees = grow_orthogonal_forest(training, recipe, partial(_criterion, weak), stage, step)
        yield trees
        if done < rounds:
            step("Labelling the scans", 1)
            placed = Placed.of(trees, training)
            reference = placed.choose_reference() if reference is None else reference
            matches = in_parallel(partial(placed.scored_match, reference), range(len(training.scans)))
            weak = WeakLabels.of(matches, training.scans, len(training.samples))


def grow_orthogonal_forest(
    training: TrainingSet,
    recipe: Recipe,
    criterion_for: Callable[[np.ndarray, np.ndarray], Criterion],
    stage: str = "",
    progress: Progress = silent,
) -> Trees:
    """`criterion_for` is given the numbers of a tree's samples, and their values in its channels."""

    def grow(number: int) -> Trees:
        random, pool = np.random.default_rng([recipe.seed, number]), training.pool(number)
        # Without replacement, as copies of one sample have no spread. Fewer samples then get smaller leaves.
        rows = random.choice(len(training.samples), min(len(training.samples), SAMPLES_PER_TREE), replace=False)
        samples, leaf_size = training.samples[rows], max(round(recipe.leaf_size * len(rows) / SAMPLES_PER_TREE), 2)
        return grow_orthogonal(samples, pool, leaf_size, criterion_for(rows, samples.take(pool, axis=1)), random)

    return Trees.joined(each_tree(grow, range(recipe.trees), stage, progress))


def _criterion(weak: WeakLabels | None, rows: np.ndarray, values: np.ndarray) -> Criterion:
    if weak is None:
        return trace_criterion(values)
    return MixedCriterion(values, weak.penalised[rows], weak.labels[rows], weak.class_weights)
