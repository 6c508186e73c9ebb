"""What evolves with no model: typed parameters, and an experiment that tries them on cases."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from fitness.base import Case, Fitness, Record
from fitness.parameters import Parameter, Params


@dataclass(frozen=True, kw_only=True)
class Problem:
    parameters: Mapping[str, Parameter]
    fitness: Fitness
    experiment: Callable[[Params, Sequence[Case]], list[Record]]
    """A record for each case, in order. It is deterministic, safe in threads, and can be pickled."""
    races: bool = True
    """False where a few cases cost as much as all, so that stopping a loser early saves nothing."""
    separable: bool = False
    """Parameters are named `part.name`, and `Fitness.parts` scores each part whatever the others' values.

    The search then changes many parts at once and keeps the best of each. An experiment is one part's
    values, where otherwise it is one whole set.
    """

    @property
    def size(self) -> int:
        """The most experiments that one set of values can be."""
        return len(parts(self.parameters)) if self.separable else 1


def parts(names: Iterable[str]) -> dict[str, list[str]]:
    """A separable problem's parameter names, by part."""
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(name.rpartition(".")[0], []).append(name)
    return found
