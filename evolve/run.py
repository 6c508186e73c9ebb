"""One run from top to bottom: cases, splits, search, gate, registry."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from filelock import Timeout

from evolve.contest import Contest
from evolve.crew import Crew
from evolve.errors import InputError
from evolve.gate.ledger import Ledger
from evolve.job import Job
from evolve.models.budget import Budget
from evolve.models.journal import Journal
from evolve.opening import Opening, Shelf, command
from evolve.order import Order, Watcher
from evolve.publish import Publisher
from evolve.result import Result, Step
from evolve.search.candidate import Generation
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


def run(order: Order, watcher: Watcher, prepare: Callable[..., Job] = Job) -> Ending:
    """`prepare` may make a subclass that evaluates genomes in another way than by one prompt's replay."""
    workspace, population = order.workspace, order.population_file
    registry = Registry(Store(workspace), order.module, order.population)
    shelf = Shelf(workspace, order.module, order.population)
    with _alone(order), ExitStack() as stack:
        crew = stack.enter_context(closing(Crew.of(order)))
        # No rows may arrive between reading the data and keeping its copy.
        unchanging = stack.enter_context(workspace.lock(f"{order.module}.add"))
        opening, job, resumed = _open(order, crew, registry, shelf, watcher, prepare)
        gate = job.gate(Ledger(order.module_files.ledger(order.population), job.module.settings.gate.tests))
        about: dict[str, Any] = {
            "module": order.module,
            "population": order.population,
            "run_id": opening.run_id,
        }
        publisher = Publisher(registry, job, opening, population.model)
        if not resumed and (closed := gate.closed()):
            return Ending(Result(**about, **vars(publisher.publish(None, closed))), gate.fitness)
        if not resumed:
            shelf.open(opening, job.module, job.remembered)
        unchanging.release()

        journal = stack.enter_context(closing(Journal(workspace.journal, opening.run_id)))
        budget = Budget(journal, calls=opening.limits.calls, usd=opening.limits.usd, deadline=order.deadline)
        tracker = Tracker(registry.store, opening.run_id, about | _params(job, opening, order), watcher.note)
        stack.enter_context(closing(tracker))

        def on_generation(generation: Generation, step: Step) -> None:
            tracker.generation(generation, step)
            watcher.generation(step)

        contest = Contest(job, opening, gate, budget, on_generation)
        watcher.begin(job, gate, budget)
        for note in opening.changes(job.seed_id, population.model):
            watcher.note(note)
        try:
            found = contest.search()
        finally:
            if not (resumed or budget.calls or journal.charged()):
                shelf.discard(opening)  # nothing to resume, and the next try should read today's data
        watcher.gate()
        verdict = contest.judge(found)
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
            starter=job.module.settings.starter,
        )
        tracker.finish(result, gate.files)
        shelf.finish(result)
        return Ending(result, gate.fitness, standing, crew.model.priced)


def _open(
    order: Order, crew: Crew, registry: Registry, shelf: Shelf, watcher: Watcher, prepare: Callable[..., Job]
) -> tuple[Opening, Job, bool]:
    """The interrupted run of the same command, or else a draft of a new one."""
    module = order.module_files
    crew.check()
    asked = command(module, order.population_file, order.limits, order.seed, order.batch)
    opening = shelf.unfinished()
    if opening and opening.command == asked:
        watcher.note(f"Resuming run {opening.run_id}, on its data as it was. Journaled replies cost nothing.")
        snapshot = shelf.snapshot(opening, module)
        return (
            opening,
            prepare(order.workspace, snapshot, crew, opening.limits, champion=opening.champion),
            True,
        )
    if opening:
        watcher.note(f"Run {opening.run_id} was interrupted under other settings, so this is a new one.")
    opening = shelf.draft(module, asked, order.limits, order.seed, registry.champion())
    return opening, prepare(order.workspace, module, crew, order.limits, champion=opening.champion), False


def _params(job: Job, opening: Opening, order: Order) -> dict[str, object]:
    starter = {"data_origin": job.module.settings.starter} if job.module.settings.starter else {}
    return {
        "model": order.population_file.model,
        "metric": job.dataset.fitness.name,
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
            f"Population {order.population} is already running {order.module}: wait for that run, or stop it."
        ) from None
    with lock:
        yield
