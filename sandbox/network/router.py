"""The router, which is the supervisor's own network namespace.

Each host, each load balancer and the operator has a namespace with one link, to the router. So
every packet between any two of them passes through here, and through the firewall's rules.
"""

import itertools
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from infra.errors import KubespokeError
from sandbox.kernel import syscalls
from sandbox.network.addresses import METADATA, ROUTER

INTERFACE = "ens5"  # as on AWS


@dataclass(frozen=True, kw_only=True)
class Link:
    namespace: Path
    port: str
    """The router's end."""
    addresses: tuple[str, ...]


class Router:
    def __init__(self, namespaces: Path) -> None:
        self._namespaces = namespaces
        self._ports = itertools.count()
        self._links: set[Link] = set()
        self._prefixes: dict[str, Link] = {}
        namespaces.mkdir()
        ip("link set lo up", *(f"address add {own}/32 dev lo" for own in (ROUTER, METADATA)))
        # AWS says nothing of an address that nobody has. Linux would answer "unreachable".
        ip("route add blackhole default")
        # Both belong to this namespace alone. The second stops a host from posing as another.
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        for scope, strict in (("all", "0"), ("default", "1")):
            Path(f"/proc/sys/net/ipv4/conf/{scope}/rp_filter").write_text(strict)

    def is_free(self, address: str) -> bool:
        return not any(address in link.addresses for link in self._links)

    def connect(self, name: str, addresses: Sequence[str]) -> Link:
        if taken := [address for address in addresses if not self.is_free(address)]:
            raise KubespokeError(f"{name} cannot have {', '.join(taken)}, which is in use")
        link = Link(
            namespace=self._namespaces / name,
            port=f"port{next(self._ports)}",
            addresses=tuple(addresses),
        )
        link.namespace.touch()
        with syscalls.in_network(None):
            syscalls.mount("/proc/thread-self/ns/net", link.namespace, flags=syscalls.Mount.BIND)
        self._links.add(link)
        try:
            self._wire(link)
        except Exception:
            self.disconnect(link)
            raise
        return link

    def route(self, link: Link, prefixes: Collection[str]) -> None:
        """Leaves the host behind this link with these prefixes and no others."""
        had = {prefix for prefix, holder in self._prefixes.items() if holder == link}
        for prefix in had.difference(prefixes):
            ip(f"route delete {prefix}")
            del self._prefixes[prefix]
        for prefix in set(prefixes) - had:
            ip(f"route replace {prefix} via {link.addresses[0]} dev {link.port} onlink")
            self._prefixes[prefix] = link

    def disconnect(self, link: Link) -> None:
        # The namespace would take the link with it, but only once its last socket has timed out.
        subprocess.run(["ip", "link", "delete", link.port])
        syscalls.unmount(link.namespace)
        link.namespace.unlink()
        self._links.remove(link)
        self._prefixes = {k: holder for k, holder in self._prefixes.items() if holder != link}

    def _wire(self, link: Link) -> None:
        ip(
            f'link add {link.port} type veth peer name {INTERFACE} netns "{link.namespace}"',
            f"link set {link.port} up",
            f"address add {ROUTER}/32 dev {link.port}",
            *(f"route add {address}/32 dev {link.port}" for address in link.addresses),
        )
        with syscalls.in_network(link.namespace):
            ip(
                "link set lo up",
                f"link set {INTERFACE} up",
                *(f"address add {address}/32 dev {INTERFACE}" for address in link.addresses),
                f"route add default via {ROUTER} dev {INTERFACE} onlink src {link.addresses[0]}",
            )


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)
