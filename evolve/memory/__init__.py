"""Component memory: every decision, and later its outcome."""
