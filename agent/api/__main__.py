from dataclasses import replace

from agent.api.restore_hold import wait_out_restore
from agent.api.shared_keys import install_shared_keys
from agent.boot.host import Host, boot
from agent.boot.install import install, open_channel
from agent.boot.services import create_user, start_services


def converge(host: Host) -> None:
    if issuer := host.references.oidc_host:
        host = _signing_as(host, f"https://{issuer}")
    create_user(host)
    open_channel(host)
    install(host)
    install_shared_keys(host)
    wait_out_restore(host)
    start_services(host)


def _signing_as(host: Host, issuer: str) -> Host:
    """Of the server's issuers the first signs, and tokens of the others stay valid."""
    server, flag = host.spec.units["kube-apiserver"], "--service-account-issuer="
    *start, first = server.command
    assert first.startswith(flag)
    units = {"kube-apiserver": replace(server, command=[*start, flag + issuer, first])}
    return replace(host, spec=replace(host.spec, units=host.spec.units | units))


boot(converge)
