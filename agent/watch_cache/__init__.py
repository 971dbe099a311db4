"""Kubernetes' list and watch protocol, served from memory: by cache hosts, and by API hosts."""
