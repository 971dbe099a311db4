"""The care of a cluster's two etcd clusters. None of it needs the Kubernetes API."""
