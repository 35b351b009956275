"""Both papers' experiments, with no dense refinement: `python Testing/benchmarks/papers.py CASES OUTPUT`.

CASES holds the suites warp, heads, openkbp and mice. Prints tables, and writes papers.json and papers.png in OUTPUT.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cases import Side, folders_of
from cbct_correspondence.forest import Forest
from papers_data import FOLDS, Fold, Pair, folds_of, hit_rates, read_pairs, trainable, training_set
from papers_methods import AS_PRINTED, OURS, Setup, baselines, by_forest, forests
from papers_plots import draw
from papers_sweeps import convergence, sweeps
from papers_toy import toy_experiment

Table = dict[str, dict[str, float]]
Rows = dict[str, list[dict[str, float]]]


def cross_validate(suites: dict[str, list[Fold]], mice: list[Pair], setup: Setup) -> dict[str, Any]:
    """The mice are not trained on: a quarter of them goes to the forests of each fold of the heads."""
    labels: dict[str, Rows] = defaultdict(lambda: defaultdict(list))
    hits: dict[str, Rows] = defaultdict(lambda: defaultdict(list))
    shapes: Rows = defaultdict(list)
    for suite, folds in suites.items():
        for number, fold in enumerate(folds):
            for name, forest in forests(fold.training, setup):
                in_full = setup is OURS and not name.startswith("round")
                for pair in fold.pairs:
                    labels[suite][name].append(pair[1].cut(setup.features).score(by_forest(forest, *pair), in_full))
                shapes[name].append(_shape(forest))
                if in_full and suite == "heads" and not forest.consistency:
                    for kind, pairs in (("heads", fold.pairs), ("mice", mice[number::FOLDS])):
                        rates = [hit_rates(forest, *pair) for pair in pairs]
                        hits[kind][name] += [{f"q={q}": rate[q - 1] for q in range(2, 11)} for rate in rates]
        pairs = [pair for fold in folds for pair in fold.pairs]
        for reference in dict.fromkeys(reference for reference, _ in pairs):
            for name, label in baselines(reference, setup):
                for target in (target for source, target in pairs if source is reference):
                    labels[suite][name].append(target.cut(setup.features).score(label(target), setup is OURS))
    return {
        "labels": {suite: _means(rows) for suite, rows in labels.items()},
        "hits": {suite: _means(rows) for suite, rows in hits.items()},
        "shapes": _means(shapes),
    }


def _shape(forest: Forest) -> dict[str, float]:
    return {
        "mean depth": forest.trees.leaf_depths().mean(),
        "leaves a tree": forest.leaf_count / forest.tree_count,
        "kB a tree": sum(array.nbytes for array in forest.trees.arrays().values()) / forest.tree_count / 1000,
    }


def _means(rows: Rows) -> Table:
    return {
        name: {key: float(np.mean([case[key] for case in cases if key in case])) for key in max(cases, key=len)}
        for name, cases in rows.items()
    }


def _print(title: str, result: dict[str, Any]) -> None:
    """Each innermost table, as Markdown."""
    first = next(iter(result.values()), {})
    if isinstance(first, list) or title == "sweeps":
        print(f"\n{title}\n" + "\n".join(f"{name}: {json.dumps(row)}" for name, row in result.items()))
    elif any(isinstance(value, dict) for value in first.values()):
        for name, part in result.items():
            _print(f"{title}, {name}", part)
    elif first:
        print(f"\n| {title} | {' | '.join(first)} |\n|{'---|' * (len(first) + 1)}")
        for name, row in result.items():
            if not name.startswith("round"):
                print(f"| {name} | {' | '.join(f'{row.get(key, np.nan):.3f}' for key in first)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="+", metavar="PART", help="repeat only these parts of an earlier papers.json")
    arguments = parser.parse_args()
    warp, heads, openkbp, mice = (read_pairs(arguments.cases / name) for name in ("warp", "heads", "openkbp", "mice"))
    # Two or three heads are too few to train on, so their folds borrow four other patients.
    suites = {"warp": folds_of(warp), "heads": folds_of(heads, trainable(openkbp)[:4]), "openkbp": folds_of(openkbp)}
    face = Side(folders_of(arguments.cases / "warp")[0], "reference")
    parts: dict[str, Callable[[], dict[str, Any]]] = {
        "toy": lambda: toy_experiment(face.image, trainable(heads)),
        "ours": partial(cross_validate, suites, mice, OURS),
        "as printed": partial(cross_validate, suites, mice, AS_PRINTED),
        "sweeps": partial(sweeps, suites["openkbp"], mice),
        "convergence": lambda: convergence(training_set(trainable(heads), OURS.features)),
    }
    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / "papers.json"
    results = json.loads(path.read_text()) if arguments.only and path.exists() else {}
    for name in arguments.only or parts:
        start, results[name] = time.process_time(), parts[name]()
        _print(name, results[name])
        print(f"\n{name} took {time.process_time() - start:.0f} s of CPU", flush=True)
        path.write_text(json.dumps(results, indent=1))
    if results.keys() == parts.keys():
        draw(results, arguments.output / "papers.png")


if __name__ == "__main__":
    main()
