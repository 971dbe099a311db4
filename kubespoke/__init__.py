"""kubespoke: very large Kubernetes clusters for ML training on AWS, with Pulumi."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubespoke.program import Stack

__all__ = ["deploy"]


def deploy() -> "Stack":
    """Builds the part of the fleet that the stack's name picks.

    Call it before you register a resource of your own, so that a refused edit changes nothing.
    """
    # Imported here, so that the command line does not pay for Pulumi.
    from kubespoke.program import run

    return run()
