"""Node pools, as Auto Scaling and Kubernetes have them."""
