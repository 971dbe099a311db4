"""The pinned binaries and Debian images that a sandbox runs on, kept in the cache."""
