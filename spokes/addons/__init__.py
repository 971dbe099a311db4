"""What runs inside a cluster. Each part renders plain manifests, and `stack` registers them."""
