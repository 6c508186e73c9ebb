"""The batch APIs: a module for each provider, under one driver."""
