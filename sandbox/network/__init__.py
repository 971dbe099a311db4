"""What lies between the hosts: a router, DNS and load balancers."""
