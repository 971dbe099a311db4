"""A control plane from our own plans, on loopback, under the load of thousands of nodes."""
