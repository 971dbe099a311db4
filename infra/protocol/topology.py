"""The labels that say where a node is in EC2's network. They have the names that EKS gives them."""

ZONE_ID_LABEL = "topology.k8s.aws/zone-id"
LAYER_PREFIX = "topology.k8s.aws/network-node-layer-"
EFA_LABEL = "vpc.amazonaws.com/efa.present"
"""On the Nodes of a pool with EFA interfaces, with the value `true`."""


def layer_label(layer: int) -> str:
    """Layer 1 is the farthest from the node."""
    return f"{LAYER_PREFIX}{layer}"
