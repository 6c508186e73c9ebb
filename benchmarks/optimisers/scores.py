"""Means and paired differences, with 95% intervals that reflect both the test rows and the seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t

from benchmarks.optimisers.results import Result

Scores = Mapping[str, Mapping[int, NDArray[np.float64]]]
"""By task and seed, a value for each test row."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float
    seeds: int
    """The fewest on any task. With one, the margin reflects the rows alone."""


def collect(
    results: Iterable[Result], pick: Callable[[Result], str | None] = lambda run: run.final
) -> Scores:
    """The marks of one genome from each run, where it was scored."""
    scores: dict[str, dict[int, NDArray[np.float64]]] = defaultdict(dict)
    for result in results:
        if (right := result.right(pick(result))) is not None:
            scores[result.task][result.seed] = right
    return dict(scores)


def at(results: Sequence[Result], calls: int) -> Scores:
    """The incumbents after so many search calls, on the tasks where every seed's has been scored."""
    unscored = {result.task for result in results if result.at(calls).genome not in result.marks}
    return collect((r for r in results if r.task not in unscored), lambda result: result.at(calls).genome)


def minus(ours: Scores, theirs: Scores) -> Scores:
    """Row by row, on the seeds that both have."""
    return {
        task: {seed: ours[task][seed] - theirs[task][seed] for seed in ours[task] if seed in theirs[task]}
        for task in ours
        if task in theirs
    }


def estimate(scores: Scores, tasks: Sequence[str]) -> Estimate | None:
    """The mean over these tasks, or None where one has no run.

    Within a task, seeds and rows are crossed random effects. The interval is Student's, with Satterthwaite's
    degrees of freedom, since a bootstrap of three seeds would be far too narrow.
    """
    if not all(scores.get(task) for task in tasks):
        return None
    tables = [np.array(list(scores[task].values())) for task in tasks]
    variance = doubt = 0.0
    for table in tables:
        seeds, rows = table.shape
        of_rows = table.mean(axis=0).var(ddof=1) / rows
        variance, doubt = variance + of_rows, doubt + of_rows**2 / (rows - 1)
        if seeds > 1:
            of_seeds = table.mean(axis=1).var(ddof=1) / seeds
            rest = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
            in_both = (rest**2).sum() / ((seeds - 1) * (rows - 1) * table.size)
            variance, doubt = variance + max(of_seeds - in_both, 0), doubt + of_seeds**2 / (seeds - 1)
    margin = t.ppf(0.975, variance**2 / doubt) * variance**0.5 / len(tables) if doubt else 0.0
    return Estimate(float(np.mean([table.mean() for table in tables])), float(margin), min(map(len, tables)))


def best(rivals: Mapping[str, Scores], tasks: Sequence[str]) -> str | None:
    """The one with the highest mean over these tasks."""
    means = {name: found.mean for name, scores in rivals.items() if (found := estimate(scores, tasks))}
    return max(means, key=lambda name: means[name], default=None)
