"""The pinned, checksummed programs that a cluster runs."""
