"""What a run reports."""

from typing import Any, Literal

from pydantic import BaseModel

from evolve.gate.verdict import Comparison, Verdict
from evolve.scale import Scale
from evolve.storage import Stored

Unit = Literal["calls", "experiments"]


def counted(number: int, unit: Unit) -> str:
    return f"{number:,} {unit[:-1] if number == 1 else unit}"


class Step(BaseModel):
    """Where the search stood after one generation. Scores are on the selection split."""

    generation: int
    best_score: float
    median_score: float
    prompt_tokens: int
    tokens: int
    calls: int
    usd: float
    """What the calls so far are worth, those found in the journal included."""


class Result(Stored):
    module: str
    population: str
    run_id: str
    promoted: bool = False
    version: int | None
    """The champion's, after the run."""
    challenger_version: int | None = None
    """Where the challenger was registered, and not promoted."""
    calls: int = 0
    unit: Unit = "calls"
    """What `calls` counts."""
    usd: float = 0.0
    verdict: Verdict
    stopped: str = ""
    """Why the search ended."""
    diff: list[str] = []
    """From the champion to the challenger."""
    steps: list[Step] = []
    starter: str | None = None
    model: str = ""
    """Or else the function or the engine."""
    scale: Scale = Scale()

    @property
    def spent(self) -> str:
        return counted(self.calls, self.unit)

    @property
    def holdout(self) -> Comparison | None:
        return self.verdict.holdout

    def summary(self) -> dict[str, Any]:
        """As JSON values, with the verdict's parts at the top."""
        verdict = self.verdict.model_dump(exclude={"passed", "sentence"})
        return (
            self.model_dump(exclude={"format", "scale", "steps"})
            | verdict
            | {"verdict": self.verdict.sentence}
        )
