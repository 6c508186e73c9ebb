"""A workspace: any folder with `populations/` and `datasets/`."""
