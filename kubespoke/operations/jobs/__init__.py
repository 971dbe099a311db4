"""Training jobs, as a researcher sees them."""
