"""An API host."""
