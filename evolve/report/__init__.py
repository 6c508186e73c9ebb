"""One self-contained HTML page about a run or a night. It opens neither the registry nor a model."""

from evolve.report.page import write, write_night

__all__ = ["write", "write_night"]
