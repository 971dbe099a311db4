"""What the VPN keeps outside Pulumi, shared by the hub's program and `kubespoke vpn`."""
