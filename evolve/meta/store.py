"""The tactics in force, and the tests that put them there. Every run reads this, so it imports little."""

from pathlib import Path

from pydantic import BaseModel

from evolve import storage
from evolve.search.tactics import Tactics
from evolve.workspace.folder import Workspace
from evolve.workspace.module import PARAMETERS

Settings = dict[str, int | float]
"""Fields of `Tactics`. Those left out follow the defaults."""

_STATE = "state.json"


class Gain(BaseModel):
    """Paired differences in area: their mean, its 95% interval, and a one-sided t-test."""

    n: int
    mean: float
    low: float
    high: float
    p_value: float


class Attempt(BaseModel):
    settings: Settings
    gain: Gain


class State(storage.Stored):
    """Its format is also that of the Optuna journal beside it."""

    settings: Settings = {}
    seeds_spent: int = 0
    attempts: list[Attempt] = []


def tactics(workspace: Workspace, module_name: str | None, engine: str) -> Tactics:
    """The settings in force for an engine's search, or the defaults. None names the built-in problems."""
    return tactics_of(read(workspace, module_name, engine).settings)


def tactics_of(settings: Settings) -> Tactics:
    return Tactics.model_validate({n: value for n, value in settings.items() if n in Tactics.model_fields})


def folder(workspace: Workspace, module_name: str | None, engine: str) -> Path:
    return workspace.runs / "meta" / (f"{module_name}.{engine}" if module_name else "built-in")


def read(workspace: Workspace, module_name: str | None, engine: str) -> State:
    if (path := folder(workspace, module_name, engine) / _STATE).exists():
        return storage.read(State, path)
    if module_name and engine == PARAMETERS:
        # Until it has a study of its own, a user's function follows what won on the built-in problems.
        return State(settings=read(workspace, None, engine).settings)
    return State()


def write(workspace: Workspace, module_name: str | None, engine: str, state: State) -> None:
    storage.write(folder(workspace, module_name, engine) / _STATE, state)
