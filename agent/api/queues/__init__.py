"""The controller that gives Kueue its quotas, and publishes its queues."""
