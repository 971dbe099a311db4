"""Admits its own host to the group once it is ready, and has broken hosts replaced."""
