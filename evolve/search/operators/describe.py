"""Telling the model how to answer, which needs no writer."""

import random

from evolve.genome import Genome
from evolve.search.operators.base import Bench, Operator, Parents
from evolve.search.space import ANSWER_SECTION


class DescribeAnswer(Operator):
    name = "describe"

    def weight(self, genome: Genome, bench: Bench) -> float:
        return 1.0 if self.founds(genome, bench) else 0.0

    def founds(self, genome: Genome, bench: Bench) -> bool:
        if not bench.space.form:
            return False
        answer, prompt = bench.space.form.answer, genome.prompt.casefold()
        words = [
            *answer.choices,
            *answer.fields,
            *(c for part in answer.fields.values() for c in part.choices),
        ]
        if answer.kind == "number":
            return all(section.name != ANSWER_SECTION for section in genome.sections)
        return any(word.casefold() not in prompt for word in words)

    def propose(self, parents: Parents, bench: Bench, rng: random.Random) -> Genome:
        return bench.space.described(parents.genome)
