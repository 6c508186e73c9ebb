"""The night: every engine of a workspace in one command, on one machine or a cluster."""
