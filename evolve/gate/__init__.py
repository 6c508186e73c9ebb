"""The gate: splits, significance and the holdout ledger."""
