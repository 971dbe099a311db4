"""The watch cache's hosts."""
