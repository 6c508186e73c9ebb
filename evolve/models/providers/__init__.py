"""Models behind HTTP: a file for each provider, over one layer of keys, prices and retries."""
