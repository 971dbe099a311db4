"""The controller that starts, restarts and ends training jobs."""
