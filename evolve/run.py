"""One run from top to bottom: cases, splits, search, gate, registry."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from evolve import entrants
from evolve.contest import Contest
from evolve.errors import InputError
from evolve.gate.ledger import Ledger
from evolve.jobs.base import BaseJob
from evolve.jobs.experiments import ChampionFailed
from evolve.jobs.makers import Maker, Prepare, maker
from evolve.models.budget import Budget
from evolve.models.journal import Journal
from evolve.opening import Opening, Shelf, command
from evolve.order import Order, Watcher
from evolve.publish import Publisher
from evolve.result import Result, Step
from evolve.scale import Scale
from evolve.search.candidate import Generation
from evolve.trace import front, importance, trace
from evolve.tracking.registry import Registry
from evolve.tracking.runs import Tracker
from evolve.tracking.store import Store
from evolve.versions import diff, outline
from fitness.base import Fitness, Record


@dataclass(frozen=True)
class Ending:
    result: Result
    fitness: Fitness
    standing: Sequence[Record] = ()
    """The champion's holdout records, where the order asked for a leaderboard."""
    priced: bool = True
    folder: Path | None = None
    """None where the gate was closed."""


def run(order: Order, watcher: Watcher, prepare: Prepare | None = None) -> Ending:
    """`prepare` is an engine, or makes a job other than the module's usual one."""
    workspace, names = order.workspace, {"module": order.module, "population": order.population}
    registry, shelf = Registry(Store(workspace), **names), Shelf(workspace, **names)
    with closing(maker(order, prepare)) as source, _alone(order), ExitStack() as stack:
        # No rows may arrive between reading the data and keeping its copy.
        unchanging = stack.enter_context(workspace.lock(f"{order.module}.add"))
        opening, job, resumed = _open(order, source, registry, shelf, watcher)
        gate = job.gate(Ledger(order.module_files.ledger(order.population), job.module.settings.gate.tests))
        about: dict[str, Any] = {**names, "run_id": opening.run_id, "unit": job.unit}
        publisher = Publisher(registry, job, opening, source.model)
        if not resumed and (closed := gate.closed()):
            return Ending(Result(**about, **vars(publisher.publish(None, closed))), gate.fitness)
        if not resumed and not order.cold:
            opening.entrants = entrants.gather(
                job,
                opening,
                shelf,
                registry,
                model=source.model,
                cheaper=gate.slack is not None,
                warn=watcher.note,
            )
        if not resumed:
            shelf.open(opening, job.module, job.remembered)
        unchanging.release()

        journal = stack.enter_context(closing(Journal(workspace.journal, opening.run_id)))
        budget = Budget(journal, calls=opening.limits.calls, usd=opening.limits.usd, deadline=order.deadline)
        params = about | _params(job, opening, source.model)
        tracker = Tracker(registry.store, opening.run_id, params, watcher.note, job.unit == "calls")
        stack.enter_context(closing(tracker))

        def on_generation(generation: Generation, step: Step) -> None:
            tracker.generation(generation, step)
            watcher.leader(generation.survivors[0].genome, step)
            watcher.generation(step)

        contest = Contest(job, opening, gate, budget, on_generation)
        watcher.begin(job, gate, budget)
        for note in opening.changes(job.seed_id, source.model):
            watcher.note(note)
        if opening.entrants:
            watcher.note(entrants.announcement(opening.entrants))
        try:
            found = contest.search()
            watcher.gate()
            verdict = contest.judge(found)
        except BaseException as error:
            if isinstance(error, ChampionFailed) or not (resumed or budget.calls or journal.charged()):
                shelf.discard(opening)  # nothing to resume, and the next try should read today's data
            raise
        challenger = found.challenger.genome if found.challenger else None
        published = publisher.publish(challenger, verdict)
        champion = challenger if challenger and published.promoted else contest.champion
        standing = contest.standing(champion) if order.compare else ()
        result = Result(
            **about,
            **vars(published),
            calls=budget.calls,
            usd=round(journal.usd(), 10),
            stopped=found.reason,
            diff=diff(outline(contest.champion), outline(challenger)) if challenger else [],
            steps=contest.steps,
            front=front(found),
            importance=importance(found),
            starter=job.module.settings.starter,
            model=source.model,
            scale=Scale.of(job.fitness, (step.best_score for step in contest.steps)),
        )
        tracker.finish(result, gate.files)
        left = entrants.survivors(job, source.model, found.survivors)
        shelf.finish(result, trace(found, contest.generations), gate.files, left)
        return Ending(result, gate.fitness, standing, job.priced, shelf.folder / opening.run_id)


def _open(
    order: Order, source: Maker, registry: Registry, shelf: Shelf, watcher: Watcher
) -> tuple[Opening, BaseJob, bool]:
    """The interrupted run of the same command, or else a draft of a new one."""
    module = order.module_files
    source.check()
    asked = command(module, source.terms, source.limits, order.seed, order.batch, order.cold)
    opening = shelf.unfinished()
    if opening and (resumed := opening.command == asked):
        job = source.job(shelf.snapshot(opening, module), opening.champion)
        free = " Journaled replies cost nothing." if job.unit == "calls" else ""
        watcher.note(f"Resuming run {opening.run_id}, on its data as it was.{free}")
        job.tactics = opening.tactics
    else:
        if opening:
            watcher.note(f"Run {opening.run_id} was interrupted under other settings, so this is a new one.")
        opening, resumed = shelf.draft(module, asked, source.limits, order.seed, registry.champion()), False
        job = source.job(module, opening.champion)
        opening.tactics = job.tactics
    job.scratch = shelf.snapshot(opening, module).folder
    return opening, job, resumed


def _params(job: BaseJob, opening: Opening, model: str) -> dict[str, object]:
    starter = {"data_origin": job.module.settings.starter} if job.module.settings.starter else {}
    return {
        "model": model,
        "metric": job.fitness.name,
        "seed": opening.seed,
        "max_calls": opening.limits.calls,
        "max_usd": opening.limits.usd,
        "data_fingerprint": job.fingerprint,
        **{f"{name}_cases": size for name, size in job.splits.sizes.items()},
        **starter,
    }


@contextmanager
def _alone(order: Order) -> Iterator[None]:
    try:
        lock = order.workspace.lock(f"{order.module_files.name}.{order.population}.run").acquire(
            blocking=False
        )
    except Timeout:
        raise InputError(
            f"{order.population!r} is already running {order.module}: wait for that run, or stop it."
        ) from None
    with lock:
        yield
