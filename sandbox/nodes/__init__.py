"""Simulated nodes: to the control plane they are kubelets, but they run nothing."""
