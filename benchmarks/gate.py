"""How often the gate promotes by luck, and how often it finds a real gain.

python -m benchmarks.gate

The real gate, test and ledger file run on drawn right-or-wrong answers, with no model, search or MLflow.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.trading_gate import rate
from tests import support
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    for size in 300, 40:
        print(f"Fixes 21% and breaks 9%, {size} cases: {simulate(size, 1, 0.21, 0.09, trials)}", flush=True)
    print(f"Equally good, {NIGHTS} nights, 300 cases: {simulate(300, NIGHTS, 0.15, 0.15, trials)}")


if __name__ == "__main__":
    main()
