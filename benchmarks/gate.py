"""How often the gate promotes by luck, and how often it finds a real gain.

python -m benchmarks.gate [--aim cheaper]

The real gate, test and ledger file run on drawn right-or-wrong answers, with no model, search or MLflow.
For the aim "cheaper" it is the test alone, on groups, macro-F1 and daily returns too.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.trading_gate import rate
from tests import support
from tests.gate import drawn
from tests.gate.helpers import Marks, gate_on, genome

NIGHTS = 30


def promoted(cases, ledger: Path, nights: int, fixes: float, breaks: float, rng: np.random.Generator) -> bool:
    """The champion's answers stay as they are. Each night brings a new challenger, ahead on selection."""
    champion = rng.random(len(cases)) < 0.6
    for night in range(nights):
        gate = gate_on(cases, ledger)
        if gate.closed():
            break
        differs = rng.random(len(cases)) < np.where(champion, breaks / 0.6, fixes / 0.4)
        right = {"champion": champion.tolist(), night: (champion ^ differs).tolist()}
        marks = Marks(lambda name, at, right=right: right[name][at])
        if gate.test(f"night {night}", marks, genome("champion"), genome(night)).passed:
            return True
    return False


def simulate(size: int, nights: int, fixes: float, breaks: float, trials: int) -> str:
    cases, rng = support.cases(size), np.random.default_rng([size, nights])
    with tempfile.TemporaryDirectory() as folder:
        count = sum(promoted(cases, Path(folder, str(n)), nights, fixes, breaks, rng) for n in range(trials))
    return rate(count, trials)


def cheaper(trials: int) -> None:
    """Each row is a challenger exactly one margin worse, and then an equally good one."""
    rows = [
        ("Accuracy, 666 cases, fixes none", 0.02, trials, partial(drawn.marks, 666, 0.0)),
        ("Accuracy, 666 cases, fixes 1%", 0.02, trials, partial(drawn.marks, 666, 0.01)),
        ("Accuracy, 666 cases, fixes 5%", 0.02, trials, partial(drawn.marks, 666, 0.05)),
        ("Accuracy, 3,000 cases, fixes 5%", 0.02, trials, partial(drawn.marks, 3000, 0.05)),
        ("Accuracy, 500 cases, fixes 5%", 0.05, trials, partial(drawn.marks, 500, 0.05)),
        ("Accuracy, 300 groups of 1 to 5, fixes 2%", 0.05, trials, partial(drawn.marks, 300, 0.02, most=5)),
        ("Macro-F1, 500 cases, fixes 2%", 0.05, trials // 2, partial(drawn.labels, 500, 0.02)),
        ("Sharpe, 600 days, differs on 10%", 1.0, trials // 10, partial(drawn.days, 600, 0.1)),
    ]
    for size, margin in (666, 0.02), (500, 0.05):
        print(f"Exactly, {size} cases, worse by {margin:g}: at most {drawn.level(size, margin):.2%}")
    for number, (title, margin, count, draw) in enumerate(rows):
        rng = np.random.default_rng(number)
        worse, equal = (
            rate(sum(draw(loss, margin, rng) <= drawn.ALPHA for _ in range(count)), count)
            for loss in (margin, 0)
        )
        print(f"{title}, margin {margin:g}. Worse by that: {worse}. As good: {equal}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--aim", choices=["better", "cheaper"], default="better")
    flags = parser.parse_args()
    trials = flags.trials
    if flags.aim == "cheaper":
        return cheaper(trials)
    for size in 300, 40:
        print(f"Fixes 21% and breaks 9%, {size} cases: {simulate(size, 1, 0.21, 0.09, trials)}", flush=True)
    print(f"Equally good, {NIGHTS} nights, 300 cases: {simulate(300, NIGHTS, 0.15, 0.15, trials)}")


if __name__ == "__main__":
    main()
