"""Passes the job controller's signals on to a job's pod, and reports how far that is."""
