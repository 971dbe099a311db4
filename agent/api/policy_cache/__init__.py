"""Serves each node's kube-network-policies what it would otherwise watch on the API server."""
