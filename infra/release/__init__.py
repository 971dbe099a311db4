"""The pinned, checksummed binaries that a cluster runs."""
