"""What a page says about one run, or about one step of a night."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evolve.errors import InputError
from evolve.gate.leaderboard import Leaderboard
from evolve.night.record import Night, Status, Step
from evolve.opening import Shelf
from evolve.report.records import Run
from evolve.result import Result
from evolve.workspace.folder import Workspace

ORDER: tuple[Status, ...] = ("promoted", "failed", "running", "kept", "skipped", "waiting")
"""What the owner most needs to know comes first."""


@dataclass(frozen=True)
class Entry:
    step: Step
    run: Run | None = None
    unread: str = ""
    """Why the step's run is not shown."""

    @classmethod
    def of_run(cls, folder: Path) -> "Entry":
        run = Run.read(folder)
        result = run.result
        step = Step(
            engine="prompts" if result.unit == "calls" else result.population,
            module=result.module,
            population=result.population,
            status="promoted" if result.promoted else "kept",
            reason=result.verdict.sentence,
            usd=result.usd,
            run_id=result.run_id,
            version=result.version,
            calls=result.calls if result.unit == "calls" else 0,
            experiments=result.calls if result.unit == "experiments" else 0,
        )
        return cls(step, run)

    @classmethod
    def of_step(cls, workspace: Workspace, step: Step) -> "Entry":
        """One run that cannot be read does not cost the night its page."""
        if not step.run_id or step.status not in ("promoted", "kept"):
            return cls(step)
        folder = Shelf(workspace, step.module, step.population).folder / step.run_id
        try:
            return cls(step, Run.read(folder))
        except FileNotFoundError:
            return cls(step, unread="Its run's folder is gone, so there is no more to show." * searched(step))
        except InputError as error:
            return cls(step, unread=str(error))

    @property
    def name(self) -> str:
        return f"{self.step.module}.{self.step.population}"

    @property
    def has_section(self) -> bool:
        """Otherwise its line among the verdicts says all."""
        return bool(self.run or self.step.findings or self.unread)

    @property
    def start(self) -> float | None:
        """The champion's score in the search."""
        trace = self.run.trace if self.run else None
        return (
            next((c.score for c in trace.candidates if c.genome == trace.champion), None) if trace else None
        )


def searched(step: Step) -> bool:
    return bool(step.calls or step.experiments)


def of_night(workspace: Workspace, night: Night) -> list[Entry]:
    entries = [Entry.of_step(workspace, step) for step in night.steps]
    return sorted(entries, key=lambda entry: ORDER.index(entry.step.status))


def starters(entries: Sequence[Entry]) -> dict[str, str]:
    """Where each starter module's data comes from."""
    results = (entry.run.result for entry in entries if entry.run)
    return {result.module: result.starter for result in results if result.starter}


def leaderboards(entries: Sequence[Entry]) -> list[tuple[Result, Leaderboard]]:
    """One for each module, with a result that says how to show its scores."""
    runs = (entry.run for entry in entries if entry.run)
    return list(
        {run.result.module: (run.result, run.leaderboard) for run in runs if run.leaderboard}.values()
    )
