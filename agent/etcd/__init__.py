"""An etcd member, of the main etcd or the events etcd."""
