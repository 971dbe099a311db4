"""HTTPS_PROXY. Our own clients call a cluster directly, but Go's obey it whatever we write.

Those are kubectl and Pulumi's Kubernetes provider: a kubeconfig can name a proxy, but not turn one
off. The credential plugin runs this on every cache hit, so the slow imports wait for a proxy.
"""

import os
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

from infra.errors import KubespokeError


@dataclass(frozen=True, kw_only=True, repr=False)
class Proxy:
    variable: str
    url: str
    """Without `login`, so that it can be printed."""
    login: str


def proxy_fault(host: str, port: int, bundle: str) -> str | None:
    """The cause and the fix, if the API answers us and the proxy keeps Go's clients from it."""
    if not (proxy := http_proxy()) or bypasses_proxy(host, port):
        return None
    if not (failure := _failure_through(proxy, host, port, bundle)):
        return None
    name, listed = _setting("NO_PROXY")
    wanted = f"${name},{host}" if listed else host
    return (
        f"{proxy.variable} sends kubectl and Pulumi to the proxy {proxy.url}, which does not get "
        f"through to the API ({failure}), though a direct connection does; "
        f'run `export {name}="{wanted}"`'
    )


def http_proxy() -> Proxy | None:
    """The one that Go takes for HTTPS. None for SOCKS too, which we have no client for."""
    variable, value = _setting("HTTPS_PROXY")
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
    except ValueError:
        return None
    if not url.hostname or url.scheme not in ("http", "https"):
        return None
    login, _, address = url.netloc.rpartition("@")
    return Proxy(variable=variable, url=f"{url.scheme}://{address}", login=unquote(login))


def bypasses_proxy(host: str, port: int) -> bool:
    """By Go's rules for NO_PROXY. Python's differ, and would let a fault pass or make one up."""
    host = host.lower()
    entries = [entry.strip() for entry in _setting("NO_PROXY")[1].lower().split(",")]
    if host == "localhost" or "*" in entries or _is_within(host, "127.0.0.0/8"):
        return True
    for entry in entries:
        name = entry.removesuffix(f":{port}")
        domain = "." + name.removeprefix("*.").removeprefix(".")
        if host == name or host.endswith(domain) or _is_within(host, name):
            return True
    return False


def _setting(name: str) -> tuple[str, str]:
    """Go prefers the upper-case variable."""
    for each in (name, name.lower()):
        if value := os.environ.get(each):
            return each, value
    return name, ""


def _is_within(host: str, cidr: str) -> bool:
    """A name never is, since Go does not resolve it."""
    try:
        return ip_address(host) in ip_network(cidr, strict=False)
    except ValueError:
        return False


def _failure_through(proxy: Proxy, host: str, port: int, bundle: str) -> str | None:
    import urllib3

    from infra.client_tls import trusting
    from kubespoke.operations.clients.https import CONNECT_SECONDS, connect

    try:
        connect(host, port, trusting(bundle)).close()
    except KubespokeError:
        return None  # with the API or the VPN down, the proxy is not to blame
    headers = urllib3.make_headers(proxy_basic_auth=proxy.login or None)
    try:
        with urllib3.ProxyManager(
            proxy.url, proxy_headers=headers, ssl_context=trusting(bundle), retries=False
        ) as pool:
            pool.request("GET", f"https://{host}:{port}/livez", timeout=CONNECT_SECONDS)
    except urllib3.exceptions.HTTPError as error:
        cause: BaseException = error
        while inner := cause.__cause__:
            cause = inner
        return str(cause)
    return None
