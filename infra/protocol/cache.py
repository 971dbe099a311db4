"""What the watch cache and a node's own daemons agree on."""

NODES_PREFIX = "/for-nodes"
"""Under this path the cache serves what those daemons follow, and to them alone."""

HEARTBEAT_SECONDS = 10
"""While the cache is current, each idle watch there gets a space this often. JSON ignores it."""

SILENCE_SECONDS = 25
"""After so long without a byte, a daemon takes the cache for dead, and asks the API server."""
