"""An etcd member, of either store."""
