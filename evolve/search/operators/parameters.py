"""Mutating typed parameters."""

import random
from dataclasses import replace

from deap import tools

from evolve.genome import Genome
from evolve.search.operators.base import Bench, Operator, Parents, seeded

_CROWDING = 4.0
"""Polynomial mutation's eta. Low, because a night has few generations in which to travel."""


class MutateParameters(Operator):
    name = "parameters"

    def weight(self, genome: Genome, bench: Bench) -> float:
        return 1.0 if self._names(bench) else 0.0

    def propose(self, parents: Parents, bench: Bench, rng: random.Random) -> Genome:
        names, params = self._names(bench), dict(parents.genome.params)
        mutate = seeded(tools.mutPolynomialBounded, rng)
        for name in rng.sample(names, rng.randint(1, (len(names) + 1) // 2)):
            spec = bench.space.parameters[name]
            if spec.choices:
                params[name] = rng.choice([c for c in spec.choices if c != params[name]] or spec.choices)
            else:
                ([position],) = mutate([spec.to_unit(params[name])], _CROWDING, 0.0, 1.0, 1.0)
                params[name] = spec.from_unit(position)
        child = replace(parents.genome, params=params)
        return replace(child, demos=child.demos[: bench.space.demo_limit(child)])

    def _names(self, bench: Bench) -> list[str]:
        """Free parameters are left to the tuner, which tries them at no cost."""
        return sorted(bench.space.parameters.keys() - bench.space.free)
