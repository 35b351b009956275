"""Pictures of a result on its target: found outlines in colour, true ones in white."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from cases import Case, Result
from cbct_correspondence.grid import Grid
from matplotlib.figure import Figure


def draw(case: Case, result: Result, path: Path) -> None:
    """Three slices along each axis through the labels, and a projection with the landmarks' errors."""
    grid, grey = Grid.of(case.target.image), sitk.GetArrayViewFromImage(case.target.image)
    truth = sitk.GetArrayViewFromImage(case.target.labels) if case.target.labels else np.zeros(grey.shape, np.uint8)
    window = np.percentile(grey[::3, ::3, ::3], [20, 99.7])
    inside = np.argwhere(truth[::2, ::2, ::2] if truth.any() else grey[::2, ::2, ::2] > window.mean()) * 2
    box = grid.box_around(grid.world(inside[:, ::-1]), 0.05 * min(grid.size * grid.spacing))
    grid, grey = grid.crop(box), grey[box]
    layers = [(truth[box], "white")] + ([] if result.labels is None else [(result.labels[box], None)])
    ends = [grid.index(points) for points in (case.target.positions(case.shared_landmarks), result.points)]
    figure = Figure((18, 12), layout="constrained", facecolor="black")
    figure.suptitle(f"{case.suite} {case.name} {result.verdict}", color="white")
    for axis, panels in enumerate(figure.subplots(3, 4)):
        across, up = (other for other in range(3) if other != 2 - axis)
        style = {"cmap": "gray", "origin": "lower", "aspect": grid.spacing[up] / grid.spacing[across]}
        for panel, at in zip(
            panels, np.percentile(inside[:, axis], [12, 40, 75]).astype(int) - box[axis].start, strict=False
        ):
            panel.imshow(grey.take(at, axis), vmin=window[0], vmax=window[1], **style)
            for labels, colour in layers:
                plane = labels.take(at, axis)
                for value in np.unique(plane[plane > 0]):
                    panel.contour(
                        plane == value, [0.5], colors=colour or f"C{value}", linewidths=0.6 if colour else 1.2
                    )
        panels[3].imshow(grey.max(axis), vmin=window[0], vmax=window[1] + np.ptp(window) / 2, **style)
        panels[3].plot([end[:, across] for end in ends], [end[:, up] for end in ends], color="red")
        panels[3].plot(ends[0][:, across], ends[0][:, up], ".", color="lime")
        for panel in panels:
            panel.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
