"""A receiver's own settings, which are Alertmanager's. What `check` accepts, it must take too."""
