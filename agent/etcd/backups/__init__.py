"""Backups of the main store: snapshots in a bucket that outlives the cluster."""
