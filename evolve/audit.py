"""Hunting look-ahead: alter everything after a decision, and see whether its prompt changes."""

import random
import shutil
import tempfile
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from evolve import context, data
from evolve.errors import InputError
from evolve.workspace.folder import Workspace
from evolve.workspace.module import Module
from fitness.domain import Dataset, Timeline

DECISIONS = 20


@dataclass(frozen=True)
class Leak:
    part: str
    """An input's or a source's name."""
    time: datetime
    before: str
    after: str
    repeatable: bool
    """False where the text differs even on unchanged data, so that replay cannot rely on it."""


@dataclass(frozen=True)
class Audit:
    decisions: int
    parts: list[str]
    leaks: list[Leak]
    """The first for each part."""


def audit(workspace: Workspace, name: str, decisions: int = DECISIONS) -> Audit:
    """Covers the inputs, every built-in source and the module's own, which are all that a prompt varies by."""
    module, rng = workspace.module(name), random.Random(0)
    cases = _dataset(workspace, module).cases
    chosen = [cases[at] for at in sorted(rng.sample(range(len(cases)), min(decisions, len(cases))))]
    times = [case.time for case in chosen if case.time]
    if not times:
        raise InputError(f"{name}'s cases have no times, so there is no future to look into.")
    leaks: dict[str, Leak] = {}
    with _copy(workspace, module) as (copy, copied):
        for time in times:
            shutil.copyfile(module.data, copied.data)
            before = _parts(copy, copied, time)
            module.domain.alter_after(module.data, copied.data, time, rng)
            after = _parts(copy, copied, time)
            if changed := [part for part in before if before[part] != after.get(part) and part not in leaks]:
                shutil.copyfile(module.data, copied.data)
                again = _parts(copy, copied, time)
                for part in changed:
                    leaks[part] = Leak(
                        part, time, before[part], after.get(part, ""), again[part] == before[part]
                    )
    return Audit(len(times), list(before), list(leaks.values()))


def _dataset(workspace: Workspace, module: Module) -> Dataset:
    loaded = data.load(workspace, module)
    return loaded.dataset(loaded.intervals()[0]) if isinstance(loaded, Timeline) else loaded


def _parts(workspace: Workspace, module: Module, time: datetime) -> dict[str, str]:
    """Users' files are run anew, since one may read its data as it loads."""
    dataset = _dataset(workspace, module)
    case = dataset.cases[bisect_left(dataset.cases, time, key=lambda case: case.time or time)]
    names = list(dict.fromkeys([*dataset.sources, *module.settings.sources]))
    enabled = context.sources(workspace, names, dataset.sources)
    return {
        **case.inputs,
        **context.ReplayContext(enabled, lambda _: context.Facts(dataset.facts(time)))(case, names),
    }


@contextmanager
def _copy(workspace: Workspace, module: Module) -> Iterator[tuple[Workspace, Module]]:
    """A stand-in workspace, so that a source which opens the module's data file gets the altered one."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        root = Path(folder)
        code = [Path(name.rpartition(":")[0]) for name in module.settings.sources if ".py:" in name]
        real = [module.data.relative_to(workspace.root), *(path for path in code if not path.is_absolute())]
        _mirror(workspace.root, root, real)
        yield Workspace(root), replace(module, folder=root / module.folder.relative_to(workspace.root))


def _mirror(source: Path, target: Path, real: list[Path]) -> None:
    """Link to everything but the `real` paths and Python files, which are copied."""
    target.mkdir(exist_ok=True)
    for entry in source.iterdir():
        inside = [Path(*path.parts[1:]) for path in real if path.parts[0] == entry.name]
        if entry.is_dir() and inside:
            _mirror(entry, target / entry.name, inside)
        elif inside or entry.suffix == ".py":
            shutil.copyfile(entry, target / entry.name)
        else:
            (target / entry.name).symlink_to(entry)
