"""Measures the speed and memory targets. `make bench` runs it."""
