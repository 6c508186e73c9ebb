"""`evolve serve`: the registry and PromptForge over HTTP."""
