"""Models, and the journal and the budget that wrap them."""
