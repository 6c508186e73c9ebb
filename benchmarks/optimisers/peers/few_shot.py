"""The floor: the seed prompt with random demos, as many of each label, and no calls."""

import random

from benchmarks.optimisers.arena import Arena
from fitness.base import interleave

DEMOS = 24
"""evolve's default limit."""


def search(arena: Arena) -> None:
    rng = random.Random(arena.seed)
    cases = interleave(arena.cases, rng)
    strata = sorted({case.stratum for case in cases})
    queues = [[case for case in cases if case.stratum == stratum] for stratum in strata]
    rng.shuffle(queues)
    chosen = [queue[rank] for rank in range(DEMOS) for queue in queues if rank < len(queue)][:DEMOS]
    rng.shuffle(chosen)
    arena.hold(arena.genome(arena.task.prompt, [(case.inputs["text"], arena.right(case)) for case in chosen]))
