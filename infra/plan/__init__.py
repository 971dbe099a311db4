"""What to build, decided from the fleet file alone: frozen data, no credentials, no network."""
