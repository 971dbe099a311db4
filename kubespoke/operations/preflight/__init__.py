"""Can this account hold this fleet? It only reads."""
