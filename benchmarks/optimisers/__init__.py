"""evolve beside GEPA, MIPROv2 and CAPO, on one model, one budget and the same rows."""
