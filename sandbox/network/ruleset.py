"""Passages, in nftables' words.

As on AWS, routes are asked about every packet and groups only about a connection's first. So a
connection ends with its route, but outlives the rule that let it be opened.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network, collapse_addresses

from sandbox.network.addresses import CLOUD_PORT, METADATA, OPERATOR, ROUTER
from sandbox.network.passages import INTERNET, Passage
from sandbox.network.topology import ICMP, TCP, UDP, Service
from sandbox.registry.server import PORT as REGISTRY_PORT

HTTPS = Service(TCP, 443, 443)

_API = f"ip daddr {ROUTER} tcp dport {CLOUD_PORT}"
_BUCKETS = f"ip daddr {ROUTER} tcp dport 443"
_REGISTRY = f"ip daddr {ROUTER} tcp dport {REGISTRY_PORT}"
_CHAINS = {
    "input": [
        "type filter hook input priority filter; policy drop;",
        "iif lo accept",
        f"ip daddr {ROUTER} meta l4proto {{ tcp, udp }} th dport 53 accept",
        f"ip saddr != {OPERATOR} ip daddr {METADATA} tcp dport 80 accept",
        f"ip saddr {OPERATOR} {_API} accept",
    ],
    "groups": ["ct state established,related accept"],
    "routes": [],
    "routes_back": [],
    "forward": [
        "type filter hook forward priority filter; policy drop;",
        "ct mark != 0 accept",  # a load balancer's connection under its client's address
        "ct direction original goto routes",
        "ct direction reply goto routes_back",
    ],
    "translation": ["type nat hook postrouting priority srcnat;"],
}


def ruleset(passages: Iterable[Passage]) -> str:
    """A script for `nft -f`, which takes effect all at once."""
    alike: dict[tuple[str, str], set[IPv4Network]] = defaultdict(set)
    for passage in passages:
        for chain, rule, block in _rules(passage):
            alike[chain, rule].add(block)
    chains = {name: list(fixed) for name, fixed in _CHAINS.items()}
    for (chain, rule), blocks in sorted(alike.items()):
        listed = ", ".join(map(_short, collapse_addresses(blocks)))
        chains[chain].append(rule.format(f"{{ {listed} }}"))
    # Only the rules are replaced. While a chain is, packets meet an empty one and are dropped.
    lines = ["table ip aws", "flush table ip aws", "table ip aws {"]
    for name, rules in chains.items():
        lines += [f"  chain {name} {{", *(f"    {rule}" for rule in rules), "  }"]
    return "\n".join([*lines, "}\n"])


def _rules(passage: Passage) -> Iterator[tuple[str, str, IPv4Network]]:
    """Each rule has a gap for a block, so that those which differ only there become one."""
    source, seen_as, to = _short(passage.source), _short(passage.seen_as), passage.destination
    if to == INTERNET.block:
        servers = (_API, _BUCKETS) if passage.s3_only else (_API, _BUCKETS, _REGISTRY)
        for server in servers if passage.answered else ():
            yield "input", f"ip saddr {{}} {server} ct state established accept", passage.source
            if any(map(HTTPS.shared_with, passage.services)):
                yield "input", f"ip saddr {{}} {server} accept", passage.source
        return
    onward = f"ip saddr {source} ip daddr {{}}"
    yield "routes", f"{onward} goto groups", to
    for service in passage.services:
        yield "groups", " ".join([onward, *_matches(service), "accept"]), to
    if passage.answered:
        back = f"ip daddr {source} ip saddr {{}} ct reply ip daddr {seen_as} accept"
        yield "routes_back", back, to
    if seen_as != source:
        yield "translation", f"{onward} snat to {seen_as}", to


def _matches(service: Service) -> Iterator[str]:
    if service.protocol == -1:
        return
    name = {ICMP: "icmp", TCP: "tcp", UDP: "udp"}.get(service.protocol, service.protocol)
    if service == Service(service.protocol):
        yield f"ip protocol {name}"
    elif service.protocol == ICMP:
        yield f"icmp type {service.low // 256}"
        if service.low == service.high:
            yield f"icmp code {service.low % 256}"
    else:
        ports = service.low if service.low == service.high else f"{service.low}-{service.high}"
        yield f"{name} dport {ports}"


def _short(block: IPv4Network) -> str:
    return str(block).removesuffix("/32")
