"""Adding, swapping, dropping and redrawing demos, all from the feedback split."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from evolve.genome import Demo, Genome
from evolve.search.operators.base import Bench, Operator, Parents
from evolve.search.operators.typical import words
from fitness.base import Record

_LOOKS = (4, 16, 48)
"""A new demo is the most typical of so many cases: few for variety, or many for the clearest."""


class AddDemos(Operator):
    name = "add demos"
    reads_misses = True

    def weight(self, genome: Genome, bench: Bench) -> float:
        return 1.5 if bench.by_stratum and len(genome.demos) < bench.space.demo_limit(genome) else 0.0

    def founds(self, genome: Genome, bench: Bench) -> bool:
        return not genome.demos and self.weight(genome, bench) > 0

    def propose(self, parents: Parents, bench: Bench, rng: random.Random) -> Genome:
        genome = parents.genome
        limit = bench.space.demo_limit(genome)
        more = rng.randint(1, max(limit // 4, 1)) if genome.demos else rng.randint((limit + 1) // 2, limit)
        return _grown(genome, genome.demos, len(genome.demos) + more, parents.misses, bench, rng)


class SwapDemos(Operator):
    name = "swap demos"
    reads_misses = True

    def weight(self, genome: Genome, bench: Bench) -> float:
        return 1.5 if genome.demos and bench.by_stratum else 0.0

    def propose(self, parents: Parents, bench: Bench, rng: random.Random) -> Genome:
        genome = parents.genome
        return _grown(genome, _thinned(genome.demos, rng), len(genome.demos), parents.misses, bench, rng)


class DropDemos(Operator):
    name = "drop demos"

    def weight(self, genome: Genome, bench: Bench) -> float:
        return 0.5 if genome.demos else 0.0

    def propose(self, parents: Parents, bench: Bench, rng: random.Random) -> Genome:
        return replace(parents.genome, demos=tuple(_thinned(parents.genome.demos, rng)))


class RedrawDemos(Operator):
    name = "redraw demos"

    def weight(self, genome: Genome, bench: Bench) -> float:
        return 0.5 if genome.demos and bench.by_stratum else 0.0

    def propose(self, parents: Parents, bench: Bench, rng: random.Random) -> Genome:
        return _grown(parents.genome, (), len(parents.genome.demos), (), bench, rng)


def _thinned(demos: Sequence[Demo], rng: random.Random) -> list[Demo]:
    gone = rng.sample(range(len(demos)), rng.randint(1, max(len(demos) // 3, 1)))
    return [demo for at, demo in enumerate(demos) if at not in gone]


def _grown(
    genome: Genome,
    kept: Sequence[Demo],
    size: int,
    misses: Sequence[Record],
    bench: Bench,
    rng: random.Random,
) -> Genome:
    """Add missed cases, critical ones first, and then cases of the strata that have the fewest demos."""
    demos = list(kept)
    used = {demo.case_id for demo in (*genome.demos, *kept)}
    room = bench.space.max_tokens - replace(genome, demos=tuple(kept)).tokens
    wanted = min(size, bench.space.demo_limit(genome)) - len(demos)
    missed = [r.case for r in rng.sample(misses, len(misses)) if r.case.outcome and r.case.id not in used]
    missed = sorted(missed, key=lambda case: not case.critical)[: (wanted + 1) // 2]
    counts = Counter(bench.stratum_of.get(demo.case_id) for demo in demos)
    strata, looks = list(bench.by_stratum), rng.choice(_LOOKS)
    shown = Counter(word for demo in demos for word in words(demo.inputs))
    for _ in range(wanted):
        if missed:
            case = missed.pop(0)
        else:
            cases = bench.by_stratum[min(rng.sample(strata, len(strata)), key=counts.__getitem__)]
            unused = [case for case in rng.choices(cases, k=looks) if case.id not in used]
            case = bench.typicality.best(unused or cases[:1], shown)
        counts[case.stratum] += 1
        demo = bench.space.demo(case)
        if case.id not in used and demo.tokens <= room:
            used.add(case.id)
            room -= demo.tokens
            demos.append(demo)
            shown.update(words(demo.inputs))
    return replace(genome, demos=tuple(demos))
