"""The watch cache: one watch on the API server for each resource, and thousands served from it."""
