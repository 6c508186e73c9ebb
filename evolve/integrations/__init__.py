"""Other frameworks, each behind an extra of its own."""
