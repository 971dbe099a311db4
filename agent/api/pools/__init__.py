"""The controller that follows Capacity Blocks, and labels nodes with their place in EC2."""
