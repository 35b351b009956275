"""Time against accuracy on warp, from the file that suites.py --json writes.

python Testing/benchmarks/plot.py FIGURES.json OUT.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

rows = [row for row in json.loads(Path(sys.argv[1]).read_text()) if row["suite"] == "warp"]
figure = Figure((6, 3.6), layout="constrained")
axes = figure.subplots()
for method in dict.fromkeys(row["method"] for row in rows):
    own = [row for row in rows if row["method"] == method]
    axes.plot(
        [row["seconds"] for row in own], [sum(row["errors"]) / len(row["errors"]) for row in own], "o", label=method
    )
axes.set(xscale="log", xlabel="Seconds", ylabel="Mean landmark error, mm", ylim=(0, None), title="warp: a dot per case")
axes.xaxis.set_major_formatter("{x:g}")
axes.legend(loc="lower right")
figure.savefig(sys.argv[2], dpi=110)
