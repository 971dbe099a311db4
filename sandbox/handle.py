"""A running sandbox, as a command outside it sees it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from infra.errors import BadInputError, KubespokeError
from sandbox import control
from sandbox.processes import TOKEN_VARIABLE, python
from sandbox.state import State
from sandbox.workstation.environment import host_environment, operator_environment

_ZONE_FAULTS = ("lose-zone", "restore-zone")
FAULTS = ("kill", "freeze", "thaw", "wipe", "reboot", "power-cut", *_ZONE_FAULTS)


@dataclass(frozen=True, kw_only=True)
class Command:
    argv: list[str]
    env: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Host:
    id: str
    address: str
    tags: dict[str, str]
    frozen: bool


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    state: State
    token: str
    pid: int
    has_hosts: bool
    project: Path
    environment: dict[str, str]
    """What the sandbox's starter added to the operator's environment."""
    settings: dict[str, str]
    """What the sandbox itself sets there."""

    def command(self, argv: Sequence[str], on: str | None = None) -> Command:
        """How to run `argv` on a host, or else on the operator's machine."""
        if not argv:
            raise BadInputError("no command was given")
        if on is None:
            env = operator_environment(os.environ, self.settings | self.environment, self.state)
            namespace = self._inside(self.state / "namespaces/operator")
            enter = python("sandbox.enter", "operator", self.state.directory, namespace)
        else:
            host = self._find(on)
            if host.frozen:
                raise KubespokeError(f"{on} is frozen, and runs nothing until it is thawed")
            if self.state.read("hosts")[host.id]["virtual"]:
                raise BadInputError(f"{on} is a VM; use `exec -- kubespoke shell {host.id}`")
            env = host_environment(os.environ, self.settings["AWS_ENDPOINT_URL"])
            init = self._inside(Path("/proc", str(self.state.read("hosts")[host.id]["pid"])))
            enter = python("sandbox.enter", host.id, self.state.directory, init)
        # `env` answers a missing binary as a shell would.
        prefix = enter if self.has_hosts else ["/usr/bin/env", "--"]
        return Command(argv=[*prefix, *argv], env=env | {TOKEN_VARIABLE: self.token})

    def hosts(self) -> list[Host]:
        return [
            Host(id=id_, address=host["address"], tags=host["tags"], frozen=host["frozen"])
            for id_, host in sorted((self.state.read("hosts") or {}).items())
        ]

    def fault(self, kind: str, target: str) -> None:
        """Returns once the fault has taken effect on the host or the zone."""
        if kind not in FAULTS:
            raise BadInputError(f"{kind} is not a fault; choose from {', '.join(FAULTS)}")
        if kind in _ZONE_FAULTS:
            self._require_zone(target)
            control.request(self.state, f"{kind} {target}", "zone_fault", kind, target)
        else:
            id_ = self._find(target).id
            control.request(self.state, f"{kind} {id_}", "fault", kind, id_)

    def xid(self, target: str, code: int) -> None:
        id_ = self._find(target).id
        control.request(self.state, f"raise Xid {code} on {id_}", "xid", id_, str(code))

    def hinder(self, *, throttle: int, iam_delay: int) -> None:
        """Throttles that percentage of hosts' calls, and makes IAM that many seconds late."""
        if not self.has_hosts:
            raise BadInputError("there is nobody to hinder: this sandbox runs without hosts")
        control.request(self.state, "hinder the hosts", "hinder", str(throttle), str(iam_delay))

    def settle(self) -> str:
        """Returns the router's rules, once they reflect every change made before the call."""
        if not self.has_hosts:
            raise BadInputError("there is no network: this sandbox runs without hosts")
        control.request(self.state, "bring the network up to date", "settle")
        return self.state.rules.read_text()

    def _require_zone(self, zone: str) -> None:
        if not self.has_hosts:
            raise BadInputError(f"nothing runs in {zone}: this sandbox runs without hosts")
        if zone not in (zones := self.state.read("zones") or []):
            listing = ", ".join(zones) or "none"
            raise BadInputError(f"no subnet is in {zone}; the zones are: {listing}")

    def _find(self, name: str) -> Host:
        if not self.has_hosts:
            raise BadInputError(f"there is no host {name}: this sandbox runs without hosts")
        hosts = self.hosts()
        found = [host for host in hosts if name in (host.id, host.address, host.tags.get("Name"))]
        if len(found) == 1:
            return found[0]
        listing = "".join(
            f"\n  {host.id}  {host.address:15}  {host.tags.get('Name', '')}".rstrip()
            for host in found or hosts
        )
        if found:
            raise BadInputError(f"{len(found)} hosts are named {name}; give one's id:{listing}")
        raise BadInputError(f"no running host is {name}; the hosts are:{listing or ' none'}")

    def _inside(self, path: Path) -> str:
        """The path as the supervisor's mount namespace has it."""
        return f"/proc/{self.pid}/root{path}"
