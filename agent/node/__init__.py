"""A Kubernetes node: containerd, the kubelet and kube-proxy, with pods on the VPC's addresses."""
