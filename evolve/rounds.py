"""One command's runs: module after module, with the populations side by side."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from evolve.errors import InputError
from evolve.gate.leaderboard import Standing, leaderboard
from evolve.models.catalog import key_variables
from evolve.order import Order, Watcher
from evolve.run import Ending, run
from evolve.workspace.folder import Workspace

ALL = "all"


def populations(workspace: Workspace, names: Sequence[str]) -> list[str]:
    """`all` stands for every population that needs a key and has it, or else for those that need none."""
    chosen = [name for name in names if name != ALL]
    if ALL in names:
        needs = {name: key_variables(workspace.population(name).spec()) for name in workspace.populations()}
        keyed = [name for name, keys in needs.items() if any(key in workspace.env for key in keys)]
        chosen += keyed or [name for name, keys in needs.items() if not keys]
    if not chosen:
        raise InputError("No population has its key: set one in the environment or in .env.")
    return list(dict.fromkeys(chosen))


def orders(template: Order, names: Sequence[str], modules: Sequence[str]) -> list[list[Order]]:
    """For each module, an order for each population that runs it. Unknown names are refused here."""
    workspace, by_module = template.workspace, dict[str, list[str]]()
    for name in populations(workspace, names):
        population = workspace.population(name)
        for module in dict.fromkeys(modules or workspace.default_modules(population)):
            by_module.setdefault(workspace.module(module).name, []).append(name)
    return [
        [replace(template, module=module, population=name, compare=len(own) > 1) for name in own]
        for module, own in by_module.items()
    ]


def side_by_side(group: Sequence[Order], watch: Callable[[Order], Watcher]) -> Iterator["Future[Ending]"]:
    """One population's failure does not stop the others."""

    def work(order: Order, future: "Future[Ending]") -> None:
        try:
            future.set_result(run(order, watch(order)))
        except Exception as error:
            future.set_exception(error)

    futures: list[Future[Ending]] = [Future() for _ in group]
    # The first runs here, where Ctrl-C arrives. The others are daemons, so that they cannot hold up leaving.
    for order, future in zip(group[1:], futures[1:], strict=True):
        threading.Thread(target=work, args=(order, future), daemon=True).start()
    work(group[0], futures[0])
    return iter(futures)


def standings(endings: Sequence[Ending]) -> list[Standing]:
    records = {ending.result.population: ending.standing for ending in endings}
    unpriced = [ending.result.population for ending in endings if not ending.priced]
    return leaderboard(endings[0].fitness, records, unpriced)


def deadline(until: str, now: datetime | None = None) -> float:
    """The next time that the local clock shows `until`, such as 06:30 or 6am; or else an ISO date and time."""
    now = now or datetime.now()
    for spelling in ("%H:%M", "%H:%M:%S", "%H.%M", "%I:%M%p", "%I%p"):
        with suppress(ValueError):
            moment = datetime.combine(now.date(), datetime.strptime(until.replace(" ", ""), spelling).time())
            return (moment if moment > now else moment + timedelta(days=1)).timestamp()
    try:
        seconds = datetime.fromisoformat(until).timestamp()
    except (ValueError, OverflowError):
        raise InputError(f"--until {until!r} is not a time: write it as 06:30.") from None
    if seconds <= now.timestamp():
        raise InputError(f"--until {until} has passed: give a later time.")
    return seconds
