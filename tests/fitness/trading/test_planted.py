"""Each engine finds the effect planted for it, and its challenger passes the gate's test on later weeks."""

import random

import pytest

from evolve.gate.significance import compare
from evolve.genome import Genome
from evolve.search.loop import Search
from evolve.search.shape import Shape
from evolve.search.space import Space
from fitness.problem import parts
from fitness.trading.engines import ENGINES
from tests.fitness.trading.labs import lab_of
from tests.fitness.trading.planted import PLANTED

EXPERIMENTS = {"darwin": 900, "chimera": 12_000, "hydra": 24, "leviathan": 200}


class Trials:
    def __init__(self, problem):
        self.problem, self.tried = problem, set()
        self.parts = parts(problem.parameters) if problem.separable else {"": list(problem.parameters)}

    def evaluate(self, genomes, cases):
        for genome in genomes:
            self.tried |= {(part, *map(genome.params.get, names)) for part, names in self.parts.items()}
        return [self.problem.experiment(genome.params, cases) for genome in genomes]


def search(problem, seed, cases, experiments, rng):
    trials = Trials(problem)
    found = Search(
        space=Space(seed=Genome(params=seed), parameters=problem.parameters, separable=problem.separable),
        evaluator=trials,
        fitness=problem.fitness,
        feedback=[],
        selection=cases,
        shape=Shape.of_experiments(len(cases), parts=len(trials.parts), races=problem.races),
        calls_left=lambda: experiments - len(trials.tried),
    ).run(Genome(params=seed), [], rng)
    return found.best.genome.params


def best_parts(problem, seed, cases, experiments, rng):
    """The best values of each part among random ones."""
    names = parts(problem.parameters)
    sets = [seed] + [
        {name: own.from_unit(rng.random()) for name, own in problem.parameters.items()}
        for _ in range(experiments // len(names) - 1)
    ]
    scored = [(problem.fitness.parts(problem.experiment(params, cases)), params) for params in sets]
    return {
        name: max(scored, key=lambda pair: pair[0][part])[1][name] for part in names for name in names[part]
    }


def contest(name, seed):
    engine, lab = ENGINES[name], lab_of(PLANTED[name](seed))
    problem, fifth = engine.problem(lab), len(lab.cases) // 5
    selection, holdout = lab.cases[2 * fifth : 4 * fifth], lab.cases[4 * fifth + 1 :]
    find = best_parts if engine.separable else search
    best = find(problem, engine.seed(lab), selection, EXPERIMENTS.get(name, 80), random.Random(seed))
    old, new = (problem.experiment(params, holdout) for params in (engine.seed(lab), best))
    return compare(problem.fitness, old, new, alpha=0.005, seed=0)


@pytest.mark.parametrize("name", ENGINES)
def test_an_engine_finds_its_effect(name):
    found = contest(name, 0)
    assert found.p_value <= 0.005
    assert found.challenger > max(found.champion, 0)
