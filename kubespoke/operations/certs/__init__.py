"""What hosts serve, and the rotation of a cluster's keys."""
