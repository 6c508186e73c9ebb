"""Meta-Harness: tunes the search's own settings on problems that are cheap to replay."""
