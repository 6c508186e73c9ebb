"""The usual job, under its short name. The others are in `evolve.jobs`."""

from evolve.jobs.prompt import PromptJob as Job

__all__ = ["Job"]
