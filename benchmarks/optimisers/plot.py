"""Score against calls, for each task and on average."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.optimisers.field import HEADLINE, Field, title
from benchmarks.optimisers.peers import FLOOR, PEERS
from benchmarks.optimisers.scores import at, collect, estimate

# Okabe and Ito's colours, and a marker each for print.
_STYLES = (("#0072B2", "o"), ("#56B4E9", "s"), ("#D55E00", "^"), ("#009E73", "v"), ("#CC79A7", "D"))


def draw(field: Field, checkpoints: Sequence[int], path: Path) -> None:
    panels = [(task, [task]) for task in field.tasks]
    panels += [("Mean of the tasks", field.tasks)] if len(panels) > 1 else []
    across = min(len(panels), 2)
    down = -(-len(panels) // across)
    style = {"svg.fonttype": "none", "svg.hashsalt": "optimisers", "font.size": 9, "text.parse_math": False}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 0.6 + 2.9 * down), layout="constrained")
        legend: dict[str, Any] = {}
        for number, (name, tasks) in enumerate(panels, 1):
            axes = figure.add_subplot(down, across, number)
            _panel(axes, field, tasks, [calls for calls in checkpoints if calls < field.setup.calls])
            axes.set(title=name, xlabel="Calls", ylabel="Accuracy (%), 95% interval")
            legend |= {label: mark for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        figure.legend(legend.values(), legend, loc="outside upper center", ncols=6, frameon=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110, metadata={"Date": None} if path.suffix == ".svg" else None)


def _panel(axes: Any, field: Field, tasks: Sequence[str], checkpoints: Sequence[int]) -> None:
    """A line's last point is what the method leaves, at all the calls that it took."""
    budget = field.setup.calls
    if floor := estimate(collect(field.of(FLOOR)), tasks):
        mean, margin = 100 * floor.mean, 100 * floor.margin
        axes.axhline(mean, color="0.4", linestyle="--", linewidth=1, label=FLOOR)
        axes.axhspan(mean - margin, mean + margin, color="0.93", zorder=0)
    for place, (method, (colour, marker)) in enumerate(zip([*HEADLINE, *PEERS], _STYLES, strict=True)):
        if not (runs := [run for run in field.of(method) if run.task in tasks]):
            continue
        end = fmean(run.calls for run in runs)
        series = [*((calls, at(runs, calls)) for calls in checkpoints if calls < end), (end, collect(runs))]
        points = [(calls, found) for calls, scores in series if (found := estimate(scores, tasks))]
        if points:
            axes.errorbar(
                [calls + (place - 2) * budget / 120 for calls, _ in points],  # so that bars do not overlap
                [100 * found.mean for _, found in points],
                [100 * found.margin for _, found in points],
                color=colour,
                marker=marker,
                markersize=4,
                elinewidth=0.7,
                label=title(method),
            )
    low, high = axes.get_ylim()
    axes.set(xlim=(-0.03 * budget, 1.04 * budget), ylim=(max(low, 0), min(high, 100)))
    axes.spines[["top", "right"]].set_visible(False)
