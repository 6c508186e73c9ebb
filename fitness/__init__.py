"""The domains: what a case is, how its files are read, and how answers to it are scored."""
