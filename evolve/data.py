"""A module's data as cases in their splits."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from typing import Any

from evolve import storage
from evolve.errors import InputError
from evolve.gate import splits
from evolve.gate.splits import Assignments, Splits
from evolve.memory import exports
from evolve.memory.entry import Entry
from evolve.memory.store import Memory
from evolve.plan import Purse
from evolve.workspace.folder import Workspace
from evolve.workspace.module import SPLITS_FILE, Module
from fitness.domain import Dataset, Timeline

FEWEST_DECISIONS = 10


def load(workspace: Workspace, module: Module) -> Dataset | Timeline:
    """The module's file, and the outcomes in memory."""
    return combine(module, read(workspace, module), remembered(workspace, module))


def remembered(workspace: Workspace, module: Module) -> list[Entry]:
    if (snapshot := module.folder / exports.SNAPSHOT_FILE).exists():
        return exports.read(snapshot)
    with closing(Memory(workspace)) as memory:
        return memory.entries(module.name)


def combine(module: Module, file: Dataset | Timeline, entries: Sequence[Entry]) -> Dataset | Timeline:
    """A timeline gains nothing from memory, as its own data holds every outcome."""
    from evolve.memory.cases import with_outcomes

    return file if isinstance(file, Timeline) else with_outcomes(module, file, entries)


def read(workspace: Workspace, module: Module) -> Dataset | Timeline:
    if not module.data.exists():
        raise InputError(f"{module.data} is missing: add data with `evolve add {module.name} --data FILE`.")
    return module.domain.load(module.data, module.settings.of_domain, workspace.resolve)


def closest(data: Dataset | Timeline) -> Dataset:
    """A timeline's cases at their closest spacing."""
    return data.dataset(data.intervals()[0]) if isinstance(data, Timeline) else data


def place(workspace: Workspace, module: Module, data: Dataset | Timeline, *, store: bool) -> Assignments:
    """Give whatever is new its split. All the module's populations share the result."""
    path = module.folder / SPLITS_FILE
    lock: AbstractContextManager[Any] = workspace.lock(f"{module.name}.splits") if store else nullcontext()
    with lock:
        stored = storage.read(Assignments, path) if path.exists() else Assignments()
        updated = (
            splits.assign(data.cases, stored)
            if isinstance(data, Dataset)
            else splits.roll_forward(data, stored)
        )
        if store and (updated != stored or list(updated.cases) != list(stored.cases)):
            storage.write(path, updated)
    return updated


def divide(
    data: Dataset | Timeline, placed: Assignments, purse: Purse, champion: Mapping[str, Any] | None
) -> tuple[Dataset, Splits]:
    """A timeline gets the closest decisions at which the gate's calls still span its whole holdout."""
    if isinstance(data, Dataset):
        parts = splits.gather(data.cases, placed)
        if not all(case.time for case in data.cases):
            # Cases from memory are dated, and must not keep rows that came after them from the gate.
            newest = sorted(parts.holdout, key=lambda case: -parts.arrival[case.id])
            parts = replace(parts, holdout=newest)
        return data, parts
    wanted = data.interval_of(champion or {})
    needed = None
    for interval in (step for step in data.intervals() if wanted is None or step <= wanted):
        dataset = data.dataset(interval)
        places = splits.stretches(dataset.cases, data, placed)
        decisions = len(places[splits.HOLDOUT])
        if decisions < FEWEST_DECISIONS:
            break
        if decisions <= purse.gate_room():
            return dataset, splits.cut(dataset.cases, places)
        needed = 6 * purse.calls_per_case * decisions
    if needed is None:
        raise InputError(f"The holdout has room for fewer than {FEWEST_DECISIONS} decisions: add more bars.")
    raise purse.refusal(
        needed, "the gate to span the holdout" + (" at the champion's interval" if wanted else "")
    )
