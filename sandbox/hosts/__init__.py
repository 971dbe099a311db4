"""The running instances of the account, each booted by systemd in namespaces of its own."""
