"""Trying a version outside the holdout, for people to look at. Nothing is promoted."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from evolve.errors import InputError, RunError
from evolve.gate.significance import interval, measured
from evolve.jobs.base import BaseJob
from evolve.jobs.makers import maker
from evolve.jobs.prompt import PromptJob
from evolve.models.budget import Budget
from evolve.models.journal import Journal
from evolve.order import Order
from evolve.render import Renderer
from evolve.sources import context
from evolve.sources.history import View
from evolve.tracking.registry import CHAMPION, Registry
from evolve.tracking.store import Store
from evolve.versions import Version
from fitness.answers import Reading
from fitness.base import Case, Fitness, Record, Review, SerialFitness

DEFAULT_CASES = 200


@dataclass(frozen=True)
class Trial:
    version: int | None
    """None for the seed, before any run."""
    fitness: Fitness
    records: list[Record]
    """Without those whose request failed, except in a backtest, where they count as HOLD."""
    failed: int
    score: float
    interval: tuple[float, float]
    review: Review
    calls: int
    usd: float

    @property
    def period(self) -> tuple[datetime, datetime] | None:
        """What a backtest covers."""
        start, end = self.records[0].case.time, self.records[-1].case.known_at
        return (start, end) if isinstance(self.fitness, SerialFitness) and start and end else None


@dataclass(frozen=True)
class Opinion:
    name: str
    version: int | None
    reading: Reading | None
    text: str


def evaluate(order: Order, which: str | None, size: int = DEFAULT_CASES) -> Trial:
    with _ready(order, which) as (job, budget, version):
        genome = job.space.repair(version.genome) if version else job.space.seed
        fitness, cases = job.fitness, job.trial_cases(genome, size)
        serial = isinstance(fitness, SerialFitness)
        (records,) = job.evaluator(budget).evaluate([genome], cases)
        failed = [record for record in records if record.status == "failed"]
        if all(record.status in ("failed", "skipped") for record in records):
            raise RunError(f"No case got an answer: {failed[0].text if failed else 'there are none to ask'}.")
        scored = [record for record in records if serial or record.status != "failed"]
        return Trial(
            version.number if version else None,
            fitness,
            scored,
            len(failed),
            measured(fitness, scored),
            interval(fitness, scored),
            fitness.review({"champion": scored}),
            budget.calls,
            budget.usd,
        )


def opinions(order: Order, text: str | None, named: dict[str, str]) -> list[Opinion]:
    """The seed's and the champion's answers to one case, with the context that production would give now."""
    if not order.module_files.prompted:
        raise InputError(
            f"{order.module} has no prompt, so it decides nothing: see its parameters with "
            f"`evolve registry show {order.module}`."
        )
    with _ready(order, None) as (job, budget, version):
        assert isinstance(job, PromptJob)
        model = budget.wrap(job.crew.model)
        case = _asked(job, named if text is None else {"text": text, **named})
        used = [gene.source for gene in version.genome.context] if version else []
        enabled = context.sources(job.workspace, job.module.settings.sources, job.dataset.sources)
        texts = context.ReplayContext(enabled, lambda _: View(job.archive, case, order.population))(
            case, used
        )
        renderers = {"seed": Renderer(job.space.seed, job.form, model.capabilities)}
        if version:
            renderers[CHAMPION] = Renderer(version.genome, version.label.prompt_form, model.capabilities)
        replies = model.complete([renderer.request(case.inputs, texts) for renderer in renderers.values()])
        if failed := [reply.text for reply in replies if reply.finish == "failed"]:
            raise InputError(f"The request failed: {failed[0]}")
        return [
            Opinion(
                name,
                version.number if version and name == CHAMPION else None,
                renderer.read(reply),
                reply.text,
            )
            for (name, renderer), reply in zip(renderers.items(), replies, strict=True)
        ]


def _asked(job: PromptJob, given: dict[str, str]) -> Case:
    """With no inputs, a timeline is asked about its last bar."""
    if job.archive.timeline and not given:
        return job.archive.timeline.latest()
    return Case("asked", job.form.match(given), time=datetime.now(UTC))


@contextmanager
def _ready(order: Order, which: str | None) -> Iterator[tuple[BaseJob, Budget, Version | None]]:
    module = order.module_files
    registry = Registry(Store(order.workspace), module.name, order.population)
    version = registry.version(which or CHAMPION) if which or registry.aliases() else None
    with closing(maker(order)) as source:
        source.check(replay_only=True)
        job, limits = source.job(module, version.genome if version else None), source.limits
        with closing(Journal(order.workspace.journal, f"trial-{secrets.token_hex(6)}")) as journal:
            yield job, Budget(journal, calls=limits.calls, usd=limits.usd), version
