"""A population's models: the one that decides, its writer and its judge."""

from dataclasses import dataclass
from datetime import date

from evolve.models import catalog
from evolve.models.protocol import Model
from evolve.order import Order


@dataclass(frozen=True)
class Crew:
    model: Model
    writer: Model
    judge: Model
    cutoff: date | None = None
    """The end of the model's training data, where that is known."""
    name: str = ""
    """The population's, by which it knows its own decisions in memory."""

    @classmethod
    def of(cls, order: Order) -> "Crew":
        population = order.population_file
        specs = [
            population.spec(other, batch=order.batch) for other in (None, population.writer, population.judge)
        ]
        open_model = order.open_model or catalog.open_model
        opened = {spec: open_model(spec, order.workspace.env) for spec in set(specs)}
        model, writer, judge = (opened[spec] for spec in specs)
        known = model.capabilities.cutoff
        cutoff = population.cutoff or (date.fromisoformat(known) if known else None)
        return cls(model, writer, judge, cutoff, order.population)

    def check(self) -> None:
        for model in (self.model, self.writer, self.judge):
            model.check()

    def close(self) -> None:
        for model in {self.model, self.writer, self.judge}:
            model.close()
