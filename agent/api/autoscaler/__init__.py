"""The controller that makes a pool with `autoscale` follow its work."""
