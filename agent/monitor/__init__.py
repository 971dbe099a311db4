"""The monitor's role. It starts, and alerts, even when the cluster that it watches is down."""
