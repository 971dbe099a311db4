"""A replica of the watch cache."""
