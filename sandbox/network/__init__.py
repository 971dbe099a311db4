"""What lies between the hosts: a router that carries what AWS would, DNS and load balancers.

`survey` reads a `topology` from the account. `paths` and `passages` work out who reaches whom,
`ruleset` says that in nftables' words, and `firewall` keeps it loaded in the `router`.
"""
