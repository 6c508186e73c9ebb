"""`local:` models: any Hugging Face chat model, run in this process."""

from evolve.models.local.model import DEFAULT_MODEL, LocalModel

__all__ = ["DEFAULT_MODEL", "LocalModel"]
