"""Lets a load balancer send under its clients' addresses, and leads the answers back to it."""

import subprocess
from pathlib import Path

from sandbox.kernel.syscalls import in_network
from sandbox.network.router import INTERFACE, Link, ip

_RULES = """
table ip {port} {{
  chain marks {{
    type filter hook prerouting priority mangle;
    iifname "{port}" ct state new ip saddr != {{ {own} }} ct mark set {mark}
    ct direction reply ct mark {mark} meta mark set {mark}
  }}
}}
"""


class ReturnPath:
    def __init__(self, link: Link, nft: list[str]) -> None:
        self._port, self._nft = link.port, nft
        self._mark = mark = 1000 + int(link.port.removeprefix("port"))
        Path(f"/proc/sys/net/ipv4/conf/{link.port}/rp_filter").write_text("0")
        ip(
            f"route add default via {link.addresses[0]} dev {link.port} onlink table {mark}",
            f"rule add fwmark {mark} lookup {mark}",
        )
        with in_network(link.namespace):
            ip("route add local default dev lo table 1", f"rule add iif {INTERFACE} lookup 1")
        rules = _RULES.format(port=link.port, own=", ".join(link.addresses), mark=mark)
        subprocess.run([*nft, rules], check=True)

    def remove(self) -> None:
        ip(f"rule delete fwmark {self._mark}")
        subprocess.run([*self._nft, f"delete table ip {self._port}"], check=True)
