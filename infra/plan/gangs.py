"""What the scheduler, its add-ons and jobs agree on."""

CONTROLLER_USER = "system:kubespoke-jobs"

BACKOFF_SECONDS = 3
"""A gang that does not fit rests this long. With none, it would reserve and release the free
nodes without pause, and keep smaller work off them. A gang that fits may start this much later."""

LEAST_QPS = 200
"""The scheduler binds a whole gang at once, and marks all of its pods when it turns one away."""


def wait_seconds(members: int) -> int:
    """How long a gang keeps its reservations: enough to place it at a slow 25 pods a second."""
    return 10 + members // 25
