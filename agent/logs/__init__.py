"""Ships a control-plane host's journal and audit log to the cluster's logs bucket."""
