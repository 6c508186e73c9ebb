"""Evolves prompts overnight, and ships only those that prove better."""
