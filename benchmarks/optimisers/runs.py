"""Which runs are still to do, and doing them."""

import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from benchmarks.optimisers import peers, tasks
from benchmarks.optimisers.arena import Arena, Outcome
from benchmarks.optimisers.bias import biased
from benchmarks.optimisers.results import Result, Results
from benchmarks.optimisers.stage import Stage
from benchmarks.optimisers.tasks import Task
from evolve.errors import InputError, RunError

Method = Callable[[Stage, Task], Outcome]


class Runs:
    """Some methods on some tasks and seeds. Each pass returns how many of its runs failed."""

    def __init__(
        self,
        stage: Stage,
        results: Results,
        data: Sequence[Path],
        seeds: Sequence[int],
        methods: Sequence[str],
    ) -> None:
        self._stage, self._results = stage, results
        self._paths = {path.stem: path for path in data}
        if len(self._paths) < len(set(data)):
            raise InputError("A task is named after its file, and two files have one name: rename one.")
        self._methods = {name: _method(name) for name in methods}
        # Seed by seed, so that a benchmark that is cut short is balanced.
        self._wanted = [(s, t, m) for s in dict.fromkeys(seeds) for t in self._paths for m in self._methods]
        self._task = cache(lambda name, seed: tasks.load(self._paths[name], seed, stage.setup))

    def search(self, again: Sequence[str], together: int) -> int:
        loaded = {(seed, task): self._task(task, seed) for seed, task, _ in self._wanted}
        # All at once, so that a pass that is cut short leaves no mixture of old and new.
        self._results.drop(result for result in self._done().values() if result.method in again)
        done = self._done()
        jobs = {
            _name(seed, task, method): partial(self._run, loaded[seed, task], method)
            for seed, task, method in self._wanted
            if (seed, task, method) not in done
        }
        _say(f"{len(jobs)} runs to do, and {len(done)} done already.")
        return self._all(jobs, together)

    def curves(self, checkpoints: Sequence[int]) -> int:
        done = self._done()
        return self._all(
            {
                _name(*key): partial(self._curve, done[key], checkpoints)
                for key in self._wanted
                if key in done
            },
            1,
        )

    def _done(self) -> dict[tuple[int, str, str], Result]:
        stage = self._stage
        return {
            key: result
            for result in self._results.read()
            if (result.setup, result.model, result.writer)
            == (stage.setup, stage.model_name, stage.writer_name)
            and (key := (result.seed, result.task, result.method)) in self._wanted
        }

    def _run(self, task: Task, method: str) -> str:
        stage = self._stage
        outcome = self._methods[method](stage, task)
        named = {"final": outcome.final, "challenger": outcome.challenger, "biased": outcome.biased}
        scored = {name: genome for name, genome in named.items() if genome}
        for genome in [*outcome.trail.genomes.values(), *scored.values()]:
            stage.keep(genome)
        result = Result(
            method=method,
            task=task.name,
            seed=task.seed,
            model=stage.model_name,
            writer=stage.writer_name,
            setup=stage.setup,
            test_id=task.test_id,
            calls=outcome.calls,
            search_calls=outcome.search_calls,
            tokens=outcome.tokens,
            stopped=outcome.stopped,
            trail=outcome.trail.changes,
            final=outcome.final.id,
            challenger=outcome.challenger.id if outcome.challenger else None,
            biased=outcome.biased.id if outcome.biased else None,
            marks=stage.marks(task, list(scored.values())),
        )
        self._results.put(result)
        scores = ", ".join(f"{name} {_score(result, genome.id)}" for name, genome in scored.items())
        return f"{scores}; {result.calls:,} calls, {result.tokens:,} tokens"

    def _curve(self, result: Result, checkpoints: Sequence[int]) -> str:
        stage, task = self._stage, self._task(result.task, result.seed)
        if task.test_id != result.test_id:
            raise InputError(f"The data has changed since this run: redo it with --again {result.method}.")
        for calls in checkpoints:
            if (wanted := result.at(calls).genome) not in result.marks:
                if not (genome := stage.kept(wanted)):
                    raise InputError(
                        f"This workspace lacks its prompts: redo it with --again {result.method}."
                    )
                result.marks |= stage.marks(task, [genome])
                self._results.put(result)
        return ", ".join(f"{_score(result, result.at(calls).genome)} at {calls}" for calls in checkpoints)

    def _all(self, jobs: Mapping[str, Callable[[], str]], together: int) -> int:
        """One run's failure leaves the others running."""
        started, failed = time.monotonic(), []

        def attempt(name: str) -> None:
            try:
                said = jobs[name]()
            except Exception as error:
                failed.append(name)
                expected = isinstance(error, InputError | RunError)
                said = f"failed. {error if expected else traceback.format_exc()}"
            _say(f"[{time.monotonic() - started:5.0f} s] {name}: {said}")

        self._stage.broker.run([partial(attempt, name) for name in jobs], together)
        return len(failed)


def _method(name: str) -> Method:
    """Imports happen here, before any thread starts."""
    if name in (*peers.PEERS, peers.FLOOR):
        return partial(_peer, peers.load(name))
    from benchmarks.optimisers import ours

    if name not in ours.VARIANTS:
        known = ", ".join([*ours.VARIANTS, *peers.PEERS, peers.FLOOR])
        raise InputError(f"There is no method {name!r}: choose from {known}.")
    return partial(ours.run, ours.VARIANTS[name])


def _peer(search: Callable[[Arena], None], stage: Stage, task: Task) -> Outcome:
    with stage.budget(stage.setup.calls) as budget:
        arena = Arena(task, stage.setup, stage.model, stage.writer, budget)
        outcome = arena.run(search)
    if not arena.scores_labels:
        return outcome
    with stage.replay(task) as free:
        records = list(arena.records[outcome.final.id].values())
        return replace(outcome, biased=biased(outcome.final, records, task, free))


def _name(seed: int, task: str, method: str) -> str:
    return f"{task}, seed {seed}, {method}"


def _score(result: Result, genome: str) -> str:
    right = result.right(genome)
    assert right is not None
    return f"{right.mean():.1%}"


def _say(text: str) -> None:
    sys.stderr.write(f"{text}\n")
