"""The sandbox's own addresses, from the range set aside for benchmarks, which no VPC uses."""

ROUTER = "198.18.0.1"
"""Everyone's gateway. The emulated account and DNS answer there."""
METADATA = "198.18.0.2"
DHCP = "198.18.0.3"
"""Beside each virtual machine."""
OPERATOR = "198.18.1.1"

CLOUD_PORT = 4566

RESOLVER_FILES = {
    "resolv.conf": f"nameserver {ROUTER}\n",
    # A machine's own nsswitch.conf may lead past the sandbox, to systemd-resolved.
    "nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n",
}
