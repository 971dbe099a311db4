"""Stand-ins for Pulumi's resource plugins, whose own binaries cannot be fetched offline."""
