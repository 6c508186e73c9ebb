"""A dry run: what a run would do and cost. It needs no key, sends nothing and stores nothing."""

from contextlib import closing

from pydantic import BaseModel

from evolve.crew import Crew
from evolve.gate.ledger import Ledger
from evolve.job import Job
from evolve.order import Order
from evolve.tracking.registry import Registry
from evolve.tracking.store import Store


class Preview(BaseModel):
    module: str
    population: str
    model: str
    splits: dict[str, int]
    messages: list[dict[str, str]]
    """The champion's, for the first feedback case."""
    expected_calls: int
    max_calls: int
    gate_calls: int
    expected_usd: float | None
    """None where the price is unknown."""
    max_usd: float | None
    gate: str
    """The smallest gain that it could detect, or why it is closed."""
    notes: list[str]


def preview(order: Order) -> Preview:
    champion = Registry(Store(order.workspace), order.module_files.name, order.population).champion()
    genome = champion.genome if champion else None
    with closing(Crew.of(order)) as crew:
        job = Job(order.workspace, order.module_files, crew, order.limits, champion=genome, store=False)
        gate, plan = (
            job.gate(Ledger(job.module.ledger(order.population), job.module.settings.gate.tests)),
            job.plan(),
        )
        closed = gate.closed()
        calls = 0 if closed else plan.calls
        request = job.first_request(job.space.repair(genome) if genome else job.space.seed)
        return Preview(
            module=order.module,
            population=order.population,
            model=order.population_file.model,
            splits=job.splits.sizes,
            messages=[{"role": message.role, "content": message.text} for message in request.messages],
            expected_calls=calls,
            max_calls=order.limits.calls,
            gate_calls=0 if closed else plan.gate_calls,
            expected_usd=round(calls * job.purse.usd_per_call, 4) if crew.model.priced else None,
            max_usd=order.limits.usd,
            gate=closed.sentence if closed else gate.reach(),
            notes=job.notes(),
        )
