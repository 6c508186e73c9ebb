"""Context sources, and the history that they draw on."""
