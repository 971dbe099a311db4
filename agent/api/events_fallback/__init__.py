"""One more endpoint for Events beside kube-apiserver, so that only Events need the events etcd.

Kubernetes needs that etcd in two more ways, and has no flag for either. The server exits unless it
gets a gRPC connection to it. From 1.34, the server's /healthz also reads a key from it, and a
controller manager that has won its lease exits unless /healthz passes.
"""
