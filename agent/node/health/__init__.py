"""Watches a node's hardware and services, tests the node, and reports a Node condition."""
