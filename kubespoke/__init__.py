"""kubespoke: very large Kubernetes clusters for ML training on AWS, with Pulumi."""

__all__ = ["deploy"]


def deploy() -> None:
    """The whole Pulumi program: builds the part of the fleet that the stack's name picks."""
    # Imported here, so that the command line does not pay for Pulumi.
    from kubespoke.program import run

    run()
