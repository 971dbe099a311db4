"""Renews a running host's certificates and keys. It needs no API server and no valid certificate.

The timer renews only certificates. CAs change only when an operator rotates them, host by host,
since most services must restart for them.
"""

import fcntl
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509

from agent.boot.certificates import (
    certificate_files,
    due_certificates,
    read_certificate,
    write_keys,
)
from agent.boot.host import Host, boot, run
from agent.boot.key_users import RELOAD_CERTIFICATES, mark_stale, readers, restart_stale
from agent.boot.services import UNIT_DIRECTORY
from agent.boot.survey import installed_units, served
from infra.errors import KubespokeError
from infra.plan.spec import (
    AGENT_DIRECTORY,
    BOOT_UNIT,
    REFERENCES_FILE,
    RENEWAL_UNIT,
    SPEC_FILE,
    certificate_file,
    trust_file,
)
from infra.release.bucket import bundle_key

# Less than any certificate has when it is renewed, and more than when the monitor alerts.
_LAST_DAYS = timedelta(days=9)

_SERVICE = f"""\
[Unit]
Description=Renew this host's certificates

[Service]
Type=oneshot
Environment=PYTHONPATH={AGENT_DIRECTORY}
ExecStart=/usr/bin/python3 -S -u -m agent.boot.renewal \\
  {REFERENCES_FILE} {SPEC_FILE} {{instance_id}} {{address}}
TimeoutStartSec=900
Nice=10
"""

_TIMER = """\
[Unit]
Description=Renew this host's certificates

[Timer]
OnActiveSec=10min
OnUnitInactiveSec=10min
RandomizedDelaySec=2min
"""


def renew(host: Host) -> None:
    with _alone(host):
        mark_stale(host, _not_reloaded(host))
        due = {
            name: certificate
            for name, certificate in due_certificates(host).items()
            if host.path(certificate_file(name)).exists()  # the first one is the boot's to make
        }
        restarted = _replace(host, certificate_files(host, due), spare=RELOAD_CERTIFICATES)
    if due or restarted:
        print(f"renewed: {', '.join(due) or 'none'}; restarted: {', '.join(restarted) or 'none'}")


def reload_keys(
    host: Host, role_files: Callable[[Host], Mapping[str, str]] = lambda _: {}, /
) -> dict[str, Any]:
    """Brings CA bundles, certificates and a role's own key files to what the cluster has now."""
    if _is_booting():
        raise KubespokeError("it is still booting; `kubespoke logs` shows why")
    with _alone(host):
        certificates, trust = host.spec.certificates, host.spec.trust
        names = {each.authority for each in certificates.values()}.union(*trust.values())
        bundles = {name: host.bucket.read(bundle_key(name)).decode() for name in names}
        files = {trust_file(name): "".join(map(bundles.__getitem__, trust[name])) for name in trust}
        files |= role_files(host)
        outdated = {
            name: certificate
            for name, certificate in certificates.items()
            if not _signed_by_first(read_certificate(host, name), bundles[certificate.authority])
        }
        # Even a service that reloads its certificate keeps the connections that used the old one.
        return {"restarted": _replace(host, files | certificate_files(host, outdated))}


def _replace(host: Host, files: Mapping[str, str], spare: Collection[str] = ()) -> list[str]:
    changed = {path: text for path, text in files.items() if not _holds(host, path, text)}
    mark_stale(host, readers(host, changed).difference(spare))
    write_keys(host, changed)
    return restart_stale(host, installed_units(host))


def _holds(host: Host, path: str, text: str) -> bool:
    return host.path(path).exists() and host.path(path).read_bytes() == text.encode()


def _signed_by_first(issued: x509.Certificate | None, bundle: str) -> bool:
    signer = x509.load_pem_x509_certificate(bundle.encode())
    return issued is not None and issued.issuer == signer.subject


def _not_reloaded(host: Host) -> set[str]:
    """Units that still serve a certificate near expiry, although an earlier run replaced it."""
    on_disk = {read_certificate(host, name) for name in host.spec.certificates}
    soon = datetime.now(UTC) + _LAST_DAYS
    return {
        unit
        for unit, _, issued in served(host)
        if issued and issued not in on_disk and issued.not_valid_after_utc < soon
    }


def _is_booting() -> bool:
    state = subprocess.run(["systemctl", "is-active", BOOT_UNIT], capture_output=True, check=False)
    return state.stdout.strip() == b"activating"


@contextmanager
def _alone(host: Host) -> Iterator[None]:
    lock = host.path("/run/kubespoke/renewal.lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def start_timer(host: Host) -> None:
    """A timer, since between its runs it costs a node no memory."""
    service = _SERVICE.format(instance_id=host.instance_id, address=host.address)
    host.write(f"{UNIT_DIRECTORY}/{RENEWAL_UNIT}.service", service)
    host.write(f"{UNIT_DIRECTORY}/{RENEWAL_UNIT}.timer", _TIMER)
    run("systemctl", "daemon-reload")
    run("systemctl", "start", f"{RENEWAL_UNIT}.timer")


if __name__ == "__main__":
    boot(renew)
