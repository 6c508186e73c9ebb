"""PromptForge: the champion at run time."""
