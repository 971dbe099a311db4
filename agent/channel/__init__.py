"""The operator channel: a daemon on every host, which needs no API server, etcd or AWS."""
