"""The strategies whose parameters Darwin evolves."""
