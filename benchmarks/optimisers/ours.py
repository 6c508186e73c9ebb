"""evolve and its ablations: the real `run`, gate and all, scored on the champion that it leaves."""

import secrets
import shutil
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import evolve.run
from benchmarks.optimisers.arena import Outcome, Trail
from benchmarks.optimisers.broker import Relay, metered
from benchmarks.optimisers.stage import Stage
from benchmarks.optimisers.tasks import OPTIONS, Task
from evolve.add import add
from evolve.crew import Crew
from evolve.job import Job
from evolve.models.budget import Budget
from evolve.models.protocol import Meter, Model, Reply, Request
from evolve.order import Order, Watcher
from evolve.result import Step
from evolve.search.candidate import Generation
from evolve.tracking.registry import Registry
from evolve.tracking.runs import Tracker
from evolve.tracking.store import Store
from evolve.workspace.folder import Workspace
from evolve.workspace.module import Module


@dataclass(frozen=True)
class Variant:
    about: str
    blind: bool = False
    """The search sees only the chosen label, as with a hosted model, and so can fit no bias."""
    adjust: Callable[[Job], None] = lambda job: None
    """Changes the job before the run plans, to switch a part of the search off."""


VARIANTS = {
    "evolve": Variant("as it ships"),
    "evolve-no-bias": Variant("log-probabilities hidden from the search", blind=True),
}


def run(variant: Variant, stage: Stage, task: Task) -> Outcome:
    # A new module has no champion, ledger or survivors from an earlier attempt. The journal is shared.
    workspace, name = stage.workspace, f"run-{secrets.token_hex(6)}"
    order = Order(workspace, name, stage.population, stage.setup.calls, seed=task.seed)
    follower = _Follower()
    _follower.set(follower)
    with stage.budget() as beneath:
        hide = variant.blind and stage.model.capabilities.probabilities
        model = _Blind(beneath.wrap(stage.model)) if hide else stage.model

        def prepare(workspace: Workspace, module: Module, crew: Crew, *more: Any, **options: Any) -> Job:
            job = Job(workspace, module, replace(crew, model=model, writer=stage.writer), *more, **options)
            variant.adjust(job)
            return job

        try:
            add(workspace, name, task.table, OPTIONS, prompt=task.prompt)
            result = evolve.run.run(order, follower, prepare).result
        finally:
            shutil.rmtree(workspace.root / "datasets" / name, ignore_errors=True)
    registry, trail = Registry(Store(workspace), name, stage.population), follower.trail
    champion = registry.version().genome
    if result.promoted or result.challenger_version:
        best = champion if result.promoted else registry.version(result.challenger_version or 0).genome
        trail.add(best, *follower.searched)
    calls, tokens = follower.searched[0], follower.budget.tokens
    return Outcome(champion, trail, result.calls, calls, tokens, result.stopped, challenger=trail.last)


class _Blind(Relay):
    """Its replies are journaled under an identity of their own, and the full ones beneath it."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.identity = f"blind:{model.identity}"

    def complete(self, requests: Sequence[Request], meter: Meter | None = None) -> list[Reply]:
        return metered([replace(reply, logprobs=None) for reply in self.model.complete(requests)], meter)


class _Follower(Watcher):
    def __init__(self) -> None:
        self.trail = Trail()
        self.searched = 0, 0
        """Calls and tokens before the gate."""

    def begin(self, job: Any, gate: Any, budget: Budget) -> None:
        self.budget = budget
        self.trail.add(job.space.seed, 0, 0)

    def gate(self) -> None:
        self.searched = self.budget.calls, self.budget.tokens


class _Tracker(Tracker):
    """A watcher is told no genome, and the tracker is."""

    def generation(self, generation: Generation, step: Step) -> None:
        super().generation(generation, step)
        if follower := _follower.get():
            follower.trail.add(generation.survivors[0].genome, step.calls, step.tokens)


_follower: ContextVar[_Follower | None] = ContextVar("follower", default=None)
evolve.run.Tracker = _Tracker  # type: ignore[attr-defined]
