"""Which units read which keys, and which of them still run with old ones."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from agent.boot.host import Host, run
from infra.plan.spec import CONFIG_DIRECTORY, Unit, key_file

RELOAD_CERTIFICATES = ("etcd", "kube-apiserver", "kube-proxy")
"""These reload a renewed certificate by themselves, though not a new CA. The kubelet serves its
new one only to callers that send a host name, and the API server calls it by address."""

# In /run, since a reboot restarts everything.
_STALE_FILE = "/run/kubespoke/stale-units.json"
_PATH = re.compile(rf"{CONFIG_DIRECTORY}/[\w./-]+")
_KEYS = key_file("any").rpartition("/")[0] + "/"


def readers(host: Host, files: Collection[str]) -> set[str]:
    """The channel is none: it follows its files itself, and an operator may be waiting on it."""
    units = host.spec.without_channel().units
    return {name for name, unit in units.items() if not _read_by(host, unit).isdisjoint(files)}


def stale_units(host: Host) -> list[str]:
    try:
        return list(json.loads(host.path(_STALE_FILE).read_bytes()))
    except FileNotFoundError:
        return []


def mark_stale(host: Host, units: Collection[str]) -> None:
    """Before their files change, so that no crash can lose a restart."""
    if units:
        host.write(_STALE_FILE, json.dumps(sorted({*stale_units(host), *units})))


def restart_stale(host: Host, installed: Collection[str]) -> list[str]:
    """A unit that is stopped stays so: a restore, or an idle member, depends on that."""
    if units := [unit for unit in stale_units(host) if unit in installed]:
        run("systemctl", "try-restart", *units)
    host.path(_STALE_FILE).unlink(missing_ok=True)
    return units


def _read_by(host: Host, unit: Unit) -> set[str]:
    """The files that a unit names, and those that they name in turn, as a kubeconfig does."""
    texts, found = [*unit.arguments(host.address), *unit.environment.values()], set[str]()
    while texts:
        for path in set(_PATH.findall(texts.pop())) - found:
            found.add(path)
            if not path.startswith(_KEYS):
                with suppress(OSError):  # a directory, or a file that the service makes
                    texts.append(host.path(path).read_text(errors="replace"))
    return found
