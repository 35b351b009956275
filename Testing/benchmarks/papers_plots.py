"""The papers' benchmark: its plots."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_RANKED = ("Random splits", "CluRF", "MMRF", "DPC", "IR", "IR-SS", "OFTS", "OFOU")
_DICE, _HITS = "mandible Dice", "hit rate in the top 5"


def draw(results: dict[str, Any], path: Path) -> None:
    figure = Figure((13, 13), layout="constrained")
    axes = iter(figure.subplots(4, 3).flat)
    ours, sweeps = results["ours"], results["sweeps"]

    def panel(title: str, x: str, y: str) -> Axes:
        plot = next(axes)
        plot.set(title=title, xlabel=x, ylabel=y)
        plot.spines[["top", "right"]].set_visible(False)
        return plot

    def curve(plot: Axes, values: dict[Any, float]) -> None:
        places = [int(key) for key in values]
        plot.semilogx(places, list(values.values()), "o-")
        plot.set_xticks(places, map(str, places))
        plot.minorticks_off()

    def bars(plot: Axes, values: dict[str, float]) -> None:
        plot.bar_label(plot.bar(list(values), list(values.values())), fmt="%.3g")

    bars(panel("Feature channels (MMRF, openkbp)", "", _DICE), sweeps["channels"])
    plot = panel("Reinforcement (0 is CluRF)", "round", _DICE)
    for suite, rows in ours["labels"].items():
        names = ["CluRF", *(name for name in rows if name.startswith("round")), "MMRF"]
        plot.plot([rows[name][_DICE] for name in names], "o-", label=suite)
    plot.legend(loc=(0.65, 0.2))
    curve(panel("Supervoxel count (MMRF, openkbp)", "supervoxels in a scan", _DICE), sweeps["supervoxels"])
    curve(panel("Tree count (IR-SS, mice)", "trees", _HITS), sweeps["trees"])
    curve(panel("Leaf size (IR-SS, mice)", "leaf size", _HITS), sweeps["leaf size"])
    plot = panel("Two-means by its start", "iteration", "share of the scatter left")
    for name, values in results["convergence"].items():
        plot.plot(values, "o-", label=name)
    plot.legend()
    for setup, suite in (("ours", "heads"), ("as printed", "mice")):
        plot = panel(f"Landmarks ({suite}, our settings)", "q", "hit rate in the top q")
        for name in _RANKED:
            plot.plot(range(2, 11), list(ours["hits"][suite][name].values()), ".-", label=name)
        plot.legend(ncols=3, fontsize="x-small", loc="lower right")
        shapes = {name: results[setup]["shapes"][name] for name in ("CluRF", "MMRF", "DPC", "IR-SS", "OFTS")}
        for key in ("mean depth", "kB a tree"):
            bars(panel(f"Trees, {setup}", "", key), {name: shape[key] for name, shape in shapes.items()})
    figure.savefig(path, dpi=80)
