"""Installs a spec's binaries, files and certificates, and opens the operator channel."""

from dataclasses import replace

from agent.boot.certificates import install_certificates, unusable_certificates
from agent.boot.host import Host
from agent.boot.renewal import start_timer
from agent.boot.services import start_services
from infra.files import replacing
from infra.plan.spec import BINARY_DIRECTORY, INSTANCE_ID_FILE, trust_file
from infra.release.bucket import bundle_key


def install(host: Host) -> None:
    for name, key in host.spec.programs.items():
        _install_binary(host, name, key)
    for path, text in host.spec.files.items():
        host.write(path, text, 0o755 if text.startswith("#!") else 0o644)
    for name, cas in host.spec.trust.items():
        if not host.path(trust_file(name)).exists():
            bundles = (host.bucket.read(bundle_key(each)).decode() for each in cas)
            host.write(trust_file(name), "".join(bundles))
    install_certificates(host, unusable_certificates(host))


def _install_binary(host: Host, name: str, key: str) -> None:
    binary = host.path(f"/opt/kubespoke/{key}")
    if not binary.exists():
        with replacing(binary, 0o755) as draft:
            host.bucket.download(key, draft)
    link = host.path(f"{BINARY_DIRECTORY}/{name}")
    if link.resolve() != binary:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(binary)


def open_channel(host: Host) -> None:
    """It starts first, so that an operator can see why the rest of a boot fails."""
    host.write(INSTANCE_ID_FILE, host.instance_id)
    # All that the issuer signs comes in one request, so that a join costs it one STS call.
    needed = unusable_certificates(host)
    install_certificates(host, {name: each for name, each in needed.items() if each.profile})
    host = replace(host, spec=host.spec.channel())
    install(host)
    start_services(host)
    start_timer(host)
