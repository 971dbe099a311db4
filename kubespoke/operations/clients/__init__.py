"""One client for each system that the commands talk to."""
