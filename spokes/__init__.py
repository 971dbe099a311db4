"""A spoke: one cluster's network around its control plane."""

from spokes.spoke import Spoke

__all__ = ["Spoke"]
