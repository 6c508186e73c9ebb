"""Telling the model how to answer, which needs no writer."""

import random

from evolve.genome import Genome
from evolve.search.operators.base import Bench, Operator, Parents
from evolve.sections import Section, heading

_SECTION = "How to answer"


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
            return all(section.name != _SECTION for section in genome.sections)
        return any(word.casefold() not in prompt for word in words)

    def propose(self, parents: Parents, bench: Bench, rng: random.Random) -> Genome:
        assert bench.space.form
        text = heading(parents.genome.sections, _SECTION) + bench.space.form.answer.describe()
        return bench.space.with_section(parents.genome, Section(_SECTION, text))
