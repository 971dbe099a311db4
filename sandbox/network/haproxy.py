"""A network load balancer's behaviour, in HAProxy's words.

A listener has two backends with the same targets: one that probes them, and one that does not, to
which it fails open.
"""

from collections.abc import Collection, Mapping

from sandbox.network.balancers import Balancer, Listener, Probe, Target

SOCKET = "admin.sock"
WEIGHT = 100  # the higher, the more evenly `random` spreads

_PREAMBLE = f"""\
global
  nbthread 1
  stats socket unix@{SOCKET} level admin

defaults
  mode tcp
  balance random(1)
  retries 0
  timeout connect 10s
  timeout client 350s
  timeout server 350s
"""


def configuration(balancer: Balancer, healthy: Collection[str] = ()) -> str:
    """HAProxy trusts the servers in its file from the start, so only healthy ones go there."""
    lines = [_PREAMBLE]
    for listener in balancer.listeners:
        probed, open_ = f"probed-{listener.port}", f"open-{listener.port}"
        targets = [t for t in sorted(listener.targets) if server(listener, t) in healthy]
        lines += [
            f"# client IP preservation: {listener.preserves_client}",  # a change of it reloads
            f"frontend listener-{listener.port}",
            *(f"  bind {address}:{listener.port}" for address in balancer.addresses.values()),
            f"  use_backend {open_} if {{ nbsrv({probed}) eq 0 }}",
            f"  default_backend {probed}",
            f"backend {probed}",
            f"  timeout check {listener.probe.timeout}s",
            *_http_probe(listener),
            *(
                f"  server {_name(t)} {_route(balancer, listener, t)} {_check(listener)}"
                for t in targets
            ),
            f"backend {open_}",
            *(f"  server {_name(t)} {_route(balancer, listener, t)}" for t in targets),
        ]
    return "\n".join(lines) + "\n"


def server(listener: Listener, target: Target) -> str:
    return f"probed-{listener.port}/{_name(target)}"


def register(balancer: Balancer, listener: Listener, target: Target) -> list[str]:
    probed = server(listener, target)
    return [
        # A server counts as healthy once enabled, so it has no weight until it is marked down.
        f"add server {probed} {_route(balancer, listener, target)} {_check(listener)} weight 0",
        f"enable server {probed}",
        f"enable health {probed}",
        f"set server {probed} health down",
        f"add server {_unprobed(probed)} {_route(balancer, listener, target)}",
        f"enable server {_unprobed(probed)}",
        *weigh(probed, WEIGHT),
    ]


def weigh(probed: str, weight: int) -> list[str]:
    """At weight 0 a target keeps its connections and gets no new ones."""
    return [f"set server {each} weight {weight}" for each in (probed, _unprobed(probed))]


def connections(probed: str, stats: Mapping[str, Mapping[str, str]]) -> int:
    return sum(int(stats[each]["scur"]) for each in (probed, _unprobed(probed)) if each in stats)


def verdict(before: str, stat: Mapping[str, str], probe: Probe, age: float) -> str:
    """A new target is down to HAProxy, but `initial` to AWS until enough probes agree."""
    if stat["status"].startswith("UP"):
        return "healthy"
    failing = not stat["check_status"].endswith(("OK", "INI"))
    overdue = age >= probe.interval * probe.unhealthy_threshold
    return "unhealthy" if before != "initial" or (failing and overdue) else "initial"


def remove(probed: str) -> list[str]:
    return [
        f"{command} server {each}"
        for each in (probed, _unprobed(probed))
        for command in ("disable", "shutdown sessions", "del")
    ]


def _name(target: Target) -> str:
    """Not by address: a replacement may get its predecessor's, and must not get its health."""
    return f"{target.id}_{target.port}"


def _unprobed(probed: str) -> str:
    return probed.replace("probed", "open", 1)


def _route(balancer: Balancer, listener: Listener, target: Target) -> str:
    source = balancer.addresses.get(target.zone) or min(balancer.addresses.values())
    posing = " usesrc clientip" if listener.preserves_client else ""  # probes never do
    return f"{target.address}:{target.port} source {source}{posing} weight {WEIGHT}"


def _check(listener: Listener) -> str:
    probe = listener.probe
    words = [
        f"check inter {probe.interval}s",
        f"rise {probe.healthy_threshold} fall {probe.unhealthy_threshold}",
    ]
    if probe.port:
        words.append(f"port {probe.port}")
    if probe.protocol == "HTTPS":
        words.append("check-ssl verify none ssl-max-ver TLSv1.2")  # AWS's probes have no TLS 1.3
    if listener.cuts_unhealthy:
        words.append("on-marked-down shutdown-sessions")
    return " ".join(words)


def _http_probe(listener: Listener) -> list[str]:
    probe = listener.probe
    if probe.protocol not in ("HTTP", "HTTPS"):
        return []
    path = probe.path.replace("'", "%27")
    return [
        "  option httpchk",
        f"  http-check send meth GET uri '{path}' ver HTTP/1.1 hdr Host target",
        f"  http-check expect status {probe.matcher}",
    ]
