"""The search from start to finish. It knows `evaluate` and the fitness, and never sees the holdout."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from evolve.errors import InputError, LimitReached
from evolve.genome import Genome
from evolve.models.protocol import Model
from evolve.replay import Evaluator
from evolve.search.breeding import Breeder
from evolve.search.candidate import Candidate, Generation
from evolve.search.operators import OPERATORS
from evolve.search.operators.base import Bench, Operator
from evolve.search.racing import Track
from evolve.search.selection import survive
from evolve.search.shape import Shape
from evolve.search.space import Space
from evolve.search.tuning import Tuner
from fitness.base import Case, Fitness

_BARREN_GENERATIONS = 3


@dataclass(frozen=True)
class Found:
    reason: str
    """Why the search ended."""
    champion: Candidate | None = None
    """None if the budget ended before even the champion was measured."""
    best: Candidate | None = None
    survivors: Sequence[Candidate] = ()
    """Best first."""
    tried: Sequence[Candidate] = ()
    """Every candidate that was raced, in order."""

    @property
    def ahead(self) -> bool:
        """Whether the best beats the champion on selection, which alone earns it a try at the gate."""
        return bool(self.best and self.champion and self.best.score > self.champion.score)

    @property
    def challenger(self) -> Candidate | None:
        """The best, if it has no fault, and either is ahead or mends the champion's."""
        wanted = self.ahead or (self.champion and not self.champion.eligible)
        return self.best if wanted and self.best and self.best.eligible else None


@dataclass(kw_only=True)
class Search:
    space: Space
    evaluator: Evaluator
    fitness: Fitness
    feedback: Sequence[Case]
    selection: Sequence[Case]
    shape: Shape
    calls_left: Callable[[], int]
    writer: Model | None = None
    operators: Sequence[Operator] = OPERATORS
    on_generation: Callable[[Generation], None] = lambda generation: None
    _survivors: list[Candidate] = field(default_factory=list, init=False)
    _tried: list[Candidate] = field(default_factory=list, init=False)

    def run(self, champion: Genome, entrants: Sequence[Candidate], rng: random.Random) -> Found:
        """Start from the champion. `entrants`, such as an edited seed, join the first generation."""
        baseline = Candidate(champion, "champion")
        try:
            reason = self._evolve(self._measure(baseline, rng), baseline, list(entrants), rng)
        except LimitReached as limit:
            reason = str(limit)
        measured = baseline if baseline.state == "finished" else None
        best = self._survivors[0] if self._survivors else None
        return Found(reason, measured, best, self._survivors, self._tried)

    def _measure(self, baseline: Candidate, rng: random.Random) -> Track:
        """Try the champion on the race's cases, and lay out the track on those that can be asked."""
        cases = self.fitness.order(self.selection, self.shape.cases, rng)
        (records,) = self.evaluator.evaluate([baseline.genome], cases)
        baseline.records = [record for record in records if record.status != "failed"]
        if 2 * len(baseline.records) < len(records):
            cause = next(record.text for record in records if record.status == "failed")
            raise InputError(f"Most of the champion's requests failed, so nothing can be compared: {cause}")
        baseline.score = self.fitness.score(baseline.records)
        track = Track(
            self.evaluator,
            self.fitness,
            Tuner(self.space, self.evaluator, self.fitness, self.feedback),
            self.shape,
            [record.case for record in baseline.records],
            [case for case in self.feedback if case.critical],
            self.calls_left,
        )
        track.finish([baseline])
        return track

    def _evolve(
        self, track: Track, baseline: Candidate, entrants: list[Candidate], rng: random.Random
    ) -> str:
        writer = self.writer.capabilities if self.writer else None
        bench = Bench(self.space, self.feedback, writer, any(record.logprobs for record in baseline.records))
        breeder = Breeder(self.operators, bench, self.evaluator, self.fitness, track.critical, self.writer)
        # The champion as today's settings allow it, and tuned. As a rule that costs no call.
        founder = Candidate(self.space.adopt(baseline.genome, self.feedback), "tune", (baseline.genome.id,))
        unchanged = [baseline] if founder.genome == baseline.genome else []
        breeder.is_new(founder.genome)
        replace(track, shape=replace(self.shape, rungs=(self.shape.cases,))).race([founder], baseline, rng)
        self._survivors = survive([*unchanged, *_finished([founder])], self.shape.tactics.survivors)
        if not self._survivors:
            return "the champion's requests failed under the module's new settings"
        self._tried += [baseline, founder]
        self.on_generation(Generation(0, [baseline, founder], self._survivors))

        entrants = [entrant for entrant in entrants if breeder.is_new(entrant.genome)]
        barren = 0
        for number in count(1):
            left = self.calls_left()
            if not (size := self.shape.children_within(left)):
                break
            children, rejected = breeder.breed(self._survivors, max(size - len(entrants), 0), rng)
            children, entrants = [*entrants, *children], []
            before_race = self.calls_left()
            track.race(children, self._survivors[0], rng)
            best = self._survivors[0]
            self._survivors = survive([*self._survivors, *_finished(children)], self.shape.tactics.survivors)
            self._tried += children
            self.on_generation(Generation(number, children, self._survivors, rejected))
            fruitful = self.calls_left() != before_race or self._survivors[0].score > best.score
            barren = 0 if fruitful else barren + 1
            if barren == _BARREN_GENERATIONS:
                return "it could propose nothing new"
        return "the budget has no room for another generation"


def _finished(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.state == "finished"]
