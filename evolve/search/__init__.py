"""The genetic search: propose, check, race, select."""
