"""Walk-forward refits: the one search, on a lab that ends at the refit's time."""

import hashlib
import math
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import cast

from evolve.errors import LimitReached
from evolve.genome import Genome
from evolve.jobs.experiments import Experiments
from evolve.models.budget import DEADLINE, EXPERIMENTS, Budget
from evolve.night.spread import Spread
from evolve.search.loop import Search
from evolve.search.shape import Shape
from evolve.search.space import Space
from evolve.sources import refits
from evolve.sources.refits import Refit
from evolve.workspace.folder import Workspace
from evolve.workspace.module import Module
from evolve.workspace.values import fitted
from fitness.parameters import Params
from fitness.problem import parts
from fitness.trading.bars import VALUES
from fitness.trading.clock import count_closed
from fitness.trading.engines import Engine, Lab

_IDLE_SETTINGS = {"reveal", "exchange", "symbol", "exchange_url", "engines"}
"""No experiment reads these."""


def as_of(engine: Engine, lab: Lab, when: datetime) -> Lab:
    """All that a refit may read. The rest is cut away, so that no slip in an engine can reach it."""
    votes = {name: [vote for vote in own if vote.time < when] for name, own in lab.votes.items()}
    return replace(
        lab,
        bars=lab.bars[: count_closed(lab.bars, when)],
        votes={name: own for name, own in votes.items() if own},
        schedules={n: [pair for pair in lab.schedules.get(n, ()) if pair[0] < when] for n in engine.needs},
    )


def fit(engine: Engine, lab: Lab, experiments: int, deadline: float, when: datetime) -> Params | None:
    """None if the deadline came first.

    It starts from the seed, under the default tactics, since champions and Meta-Harness have seen later bars.
    """
    past, allowance = as_of(engine, lab, when), _Allowance(experiments, deadline)
    problem = engine.problem(past)
    seed = Genome(params=fitted(problem.parameters))
    size = len(parts(problem.parameters)) if problem.separable else 1
    found = Search(
        space=Space(seed=seed, parameters=problem.parameters, separable=problem.separable),
        evaluator=Experiments(problem, cast(Budget, allowance), champion=seed, name=engine.name),
        fitness=problem.fitness,
        feedback=(),
        selection=past.cases,
        shape=Shape.of_experiments(len(past.cases), parts=size, races=problem.races),
        calls_left=lambda: allowance.left,
    ).run(seed, (), random.Random(f"{engine.name} {when:%Y-%m-%d}"))
    if found.reason == DEADLINE:
        return None
    return fitted(problem.parameters, found.challenger.genome.params if found.challenger else None)


def code(workspace: Workspace, lab: Lab) -> str:
    """A fingerprint of the files that hold the user's own families."""
    files = [workspace.code(table["function"]) for table in (lab.settings.families or {}).values()]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file)).hexdigest()[:16]


def basis(engine: Engine, lab: Lab, when: datetime, experiments: int, families: str) -> str:
    past = as_of(engine, lab, when)
    digest = hashlib.sha256(past.bars.time.tobytes())
    for name in VALUES:
        digest.update(getattr(past.bars, name).tobytes())
    schedules = [
        (t.timestamp(), sorted(params.items())) for own in past.schedules.values() for t, params in own
    ]
    settings = past.settings.model_dump_json(exclude=_IDLE_SETTINGS, exclude_defaults=True)
    digest.update(repr([settings, families, experiments, schedules, sorted(past.votes.items())]).encode())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Refitter:
    """Brings one engine's stored refits up to date. Its lab has the schedules of those that it needs."""

    workspace: Workspace
    module: Module
    engine: Engine
    lab: Lab
    experiments: int

    def due(self) -> tuple[list[Refit], dict[datetime, str]]:
        """The stored refits that still stand, and the basis of each that is missing."""
        families = code(self.workspace, self.lab)
        bases = {t: basis(self.engine, self.lab, t, self.experiments, families) for t in self.lab.refits()}
        stored = refits.read(self.module, self.engine.name) or ()
        standing = [refit for refit in stored if bases.get(refit.time) == refit.basis]
        return standing, {t: own for t, own in bases.items() if all(r.time != t for r in standing)}

    def update(self, spread: Spread, deadline: float | None) -> Iterator[Refit]:
        """Each is stored as it comes. Raises `LimitReached` if the deadline left any undone."""
        standing, missing = self.due()
        if not missing and refits.read(self.module, self.engine.name) != standing:
            self._store(standing)
        work = partial(fit, self.engine, self.lab, self.experiments, deadline or math.inf)
        undone = len(missing)
        for when, params in zip(missing, spread.map(work, list(missing)), strict=True):
            if params is not None:
                made = Refit(
                    time=when, basis=missing[when], experiments=self.experiments, params=dict(params)
                )
                standing, undone = [*standing, made], undone - 1
                self._store(standing)
                yield made
        if undone:
            raise LimitReached(
                f"The deadline came with {undone} of {self.engine.name}'s {len(standing) + undone} refits "
                "still to do. The next night carries on."
            )

    def _store(self, standing: Sequence[Refit]) -> None:
        refits.write(self.workspace, self.module, self.engine.name, list(standing))


@dataclass
class _Allowance:
    """What `Experiments` asks of a budget, with no journal."""

    left: int
    deadline: float

    def admit(self, experiments: int, seconds: float | None) -> None:
        if time.time() > self.deadline:
            raise LimitReached(DEADLINE)
        if experiments > self.left:
            raise LimitReached(EXPERIMENTS)
        self.left -= experiments
