"""All that Prometheus needs on disk, with no help from the cluster."""

import json
from dataclasses import replace
from datetime import timedelta

from agent.boot.certificates import PRIVATE, read_certificate
from agent.boot.host import Host
from agent.boot.install import install
from infra.files import replacing
from infra.keys.certificates import create_ca, issue
from infra.plan.spec import certificate_file, key_file
from infra.protocol.monitor import PROMETHEUS_CONFIG, PROMETHEUS_DRAFT

TEMPLATES = "/usr/share/prometheus/alertmanager"
"""Debian's Alertmanager looks nowhere else."""


def install_without_issuer(host: Host) -> None:
    binaries = without_templates(host).spec.programs
    install(replace(host, spec=replace(host.spec, programs=binaries, certificates={})))
    for name in host.spec.programs.keys() - binaries.keys():
        if not (template := host.path(f"{TEMPLATES}/{name}")).exists():
            with replacing(template, 0o644) as draft:
                host.bucket.download(host.spec.programs[name], draft)
    for name in host.spec.without_channel().certificates:
        if read_certificate(host, name) is None:
            _install_stand_in(host, name)
    _configure_prometheus(host)


def without_templates(host: Host) -> Host:
    binaries = {k: v for k, v in host.spec.programs.items() if not k.endswith(".tmpl")}
    return replace(host, spec=replace(host.spec, programs=binaries))


def _install_stand_in(host: Host, name: str) -> None:
    """Prometheus does not start without one. Nobody trusts it, and it is due at once."""
    pair = issue(create_ca("stand-in"), name, lifetime=timedelta(minutes=1), client=True)
    host.write(key_file(name), pair.key, PRIVATE)
    host.write(certificate_file(name), pair.certificate)


def _configure_prometheus(host: Host) -> None:
    config = json.loads(host.path(PROMETHEUS_DRAFT).read_bytes())
    # Its AWS library is older than the standard settings for endpoints, which ours follows.
    endpoint = host.session.client("ec2").meta.endpoint_url
    for job in config["scrape_configs"]:
        for discovery in job.get("ec2_sd_configs", ()):
            discovery["endpoint"] = endpoint
    host.write(PROMETHEUS_CONFIG, json.dumps(config, indent=1))
