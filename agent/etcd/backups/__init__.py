"""Backups of the main etcd: snapshots in a bucket that outlives the cluster."""
