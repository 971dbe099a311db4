"""What stands for every container registry: images built on this machine, and served to nodes."""
