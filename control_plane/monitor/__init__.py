"""The monitor: Prometheus and Alertmanager on a host outside the cluster that they watch."""
