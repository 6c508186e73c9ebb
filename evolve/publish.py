"""The end of a run in the registry. Every step can be repeated, and none moves a champion twice."""

from dataclasses import dataclass

from evolve.gate.verdict import Verdict
from evolve.genome import Genome
from evolve.job import Job
from evolve.opening import Opening
from evolve.tracking.registry import CHALLENGER, CHAMPION, Registry
from evolve.versions import Label, Origin


@dataclass(frozen=True)
class Published:
    version: int
    verdict: Verdict
    promoted: bool = False
    challenger_version: int | None = None


def publish(
    registry: Registry, job: Job, opening: Opening, model: str, challenger: Genome | None, verdict: Verdict
) -> Published:
    def register(
        genome: Genome, origin: Origin, seed: str = job.seed_id, evidence: Verdict | None = None
    ) -> int:
        request = job.first_request(genome)
        label = Label(
            origin=origin,
            run_id=opening.run_id,
            seed=seed,
            form=job.form,
            model=model,
            settings=job.crew.model.settings(request),
            by_likelihood=bool(request.choices),
            free=tuple(sorted(job.space.free)),
            evidence=evidence,
        )
        return registry.register(genome, label)

    def holds(*numbers: int) -> bool:
        return registry.aliases().get(CHAMPION) in (None, *numbers)

    with registry.lock():
        incumbent = opening.champion_version or register(job.space.seed, "seed")
        if holds():
            registry.crown(incumbent, "seed", opening.run_id)
        number = None
        if challenger:
            waiting = registry.version(CHALLENGER) if CHALLENGER in registry.aliases() else None
            repeated = waiting and waiting.genome == challenger and not verdict.holdout
            number = (
                waiting.number if waiting and repeated else register(challenger, "search", evidence=verdict)
            )
            if verdict.passed and holds(incumbent, number):
                registry.crown(number, "gate", opening.run_id)
                return Published(number, verdict, promoted=True)
            registry.nominate(number)
            if verdict.passed:
                beaten = verdict.sentence.removeprefix("Promoted: ")
                sentence = f"Not promoted, because the champion changed during the run. Against the old one, {beaten}"
                verdict = verdict.model_copy(update={"sentence": sentence})
        # The champion was measured under today's labels and constants, so those are what must ship.
        if opening.champion and opening.label and opening.label.form != job.form and holds(incumbent):
            registry.crown(
                register(opening.champion, "settings", opening.label.seed), "settings", opening.run_id
            )
        return Published(registry.aliases()[CHAMPION], verdict, challenger_version=number)
