"""One self-contained HTML page about a run or a night. It reads `runs/` and nothing else."""

from evolve.report.page import write, write_night

__all__ = ["write", "write_night"]
