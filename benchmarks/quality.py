"""What a whole run gains with a real model, on rows that were kept out of the workspace.

python -m benchmarks.quality banking6.csv --calls 1200
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd

from evolve.add import add
from evolve.models.catalog import open_model
from evolve.order import Order, Watcher
from evolve.render import Renderer
from evolve.run import run
from evolve.tracking.registry import Registry
from evolve.tracking.store import Store
from evolve.workspace.create import lay_out
from evolve.workspace.folder import Workspace
from fitness.domain import ReadOptions


class Log(Watcher):
    def generation(self, step):
        print(f"generation {step.generation}: {step.calls} calls, best {step.best_score:.1%}", flush=True)


def keep_out(path, count, seed):
    """The rows for the workspace and the `count` for scoring. No text is in both."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    table = table[~table["text"].str.casefold().str.replace(r"\W+", "", regex=True).duplicated()]
    unseen = table.sample(count, random_state=seed)
    return table.drop(unseen.index), unseen


def accuracy(workspace, population, version, unseen):
    model = open_model(workspace.population(population).spec(), workspace.env)
    renderer = Renderer(version.genome, version.label.form, model.capabilities)
    replies = model.complete([renderer.request({"text": text}) for text in unseen["text"]])
    readings = map(renderer.read, replies)
    right = [
        bool(read and read.answer == label) for read, label in zip(readings, unseen["label"], strict=True)
    ]
    return sum(right) / len(right)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a CSV file with the columns text and label")
    parser.add_argument("--prompt", default="Classify the message.")
    parser.add_argument("--population", default="local")
    parser.add_argument("--calls", type=int, default=1200)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="for the rows kept out, and for the search")
    parser.add_argument("--workspace", type=Path, help="keep the workspace here; the same command resumes")
    flags = parser.parse_args()
    seen, unseen = keep_out(flags.data, flags.rows, flags.seed)
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace((flags.workspace or Path(scratch)).resolve())
        list(lay_out(workspace.root))
        add(workspace, "task", seen, ReadOptions(), prompt=flags.prompt)
        started = time.monotonic()
        result = run(Order(workspace, "task", flags.population, flags.calls, seed=flags.seed), Log()).result
        print(
            f"{result.verdict.sentence}\n{result.calls} calls, {time.monotonic() - started:.0f} s", flush=True
        )
        registry = Registry(Store(workspace), "task", flags.population)
        for name, version in (("champion", registry.version()), ("seed", registry.version(1))):
            score = accuracy(workspace, flags.population, version, unseen)
            print(f"{name}: {score:.1%} on {len(unseen)} rows kept out", flush=True)


if __name__ == "__main__":
    main()
