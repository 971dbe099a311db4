"""The two etcd clusters: one for Events, and the main one for all else."""
