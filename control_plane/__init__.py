"""A cluster's control plane: two etcd clusters and the API servers, on hosts of their own."""

from control_plane.control_plane import ControlPlane
from control_plane.etcd.guard import guard_etcd
from control_plane.site import SecurityGroup, Site

__all__ = ["ControlPlane", "SecurityGroup", "Site", "guard_etcd"]
