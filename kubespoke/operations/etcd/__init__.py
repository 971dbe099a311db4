"""The care of a cluster's two stores. None of it needs the Kubernetes API."""
