"""A running load balancer: HAProxy in a namespace that has the balancer's addresses."""

import csv
import logging
import math
import subprocess
import time
from contextlib import suppress

from sandbox.kernel.syscalls import in_network
from sandbox.network import haproxy
from sandbox.network.balancers import Balancer, Listener
from sandbox.network.return_path import ReturnPath
from sandbox.network.router import Router
from sandbox.state import State
from sandbox.toolchain.images import Images
from sandbox.unix_sockets import ask
from sandbox.waiting import wait_for


class Appliance:
    def __init__(self, balancer: Balancer, state: State, router: Router, images: Images) -> None:
        self.addresses = balancer.addresses
        self.probes: dict[str, dict[str, str]] = {}  # the verdicts, by target group and target
        self._directory = state / "balancers" / balancer.name
        self._directory.mkdir(parents=True, exist_ok=True)
        self._log = state.log(f"balancer-{balancer.name}")
        self._images = images
        self._return_path: ReturnPath | None = None
        self._router = router
        self._link = router.connect(balancer.name, list(balancer.addresses.values()))
        self._processes: list[subprocess.Popen[bytes]] = []  # the last one takes new connections
        self._loaded = ""
        self._registered: dict[str, Listener] = {}
        self._since: dict[str, float] = {}
        self._draining: dict[str, float] = {}  # when its connections are cut

    def converge(self, balancer: Balancer) -> None:
        if not balancer.listeners:
            self._halt()
            self.probes = {}
            return
        if not self._return_path and any(each.preserves_client for each in balancer.listeners):
            self._return_path = ReturnPath(self._link, self._images.appliance("nft"))
        alive = bool(self._processes) and self._processes[-1].poll() is None
        if not alive or haproxy.configuration(balancer) != self._loaded:
            self._load(balancer, self._healthy() if alive else set())

        wanted = {
            haproxy.server(listener, target): (listener, target)
            for listener in balancer.listeners
            for target in listener.targets
        }
        now = time.monotonic()
        for server, (listener, target) in wanted.items():
            if self._draining.pop(server, None):
                self._ask(*haproxy.weigh(server, haproxy.WEIGHT))
            elif server not in self._registered:
                logging.info("%s: registering %s", balancer.name, server)
                self._ask(*haproxy.register(balancer, listener, target))
            self._registered[server] = listener
            self._since.setdefault(server, now)
        for server in self._registered.keys() - wanted.keys():
            logging.info("%s: draining %s", balancer.name, server)
            self._ask(*haproxy.weigh(server, 0))
            listener = self._registered.pop(server)
            delay = listener.deregistration_delay if listener.cuts_drained else math.inf
            self._draining[server] = now + delay
        self._since = {server: self._since[server] for server in wanted}

        stats = self._stats()
        for server, deadline in list(self._draining.items()):
            if now > deadline or not haproxy.connections(server, stats):
                self._ask(*haproxy.remove(server))
                del self._draining[server]
        before, self.probes = self.probes, {each.target_group: {} for each in balancer.listeners}
        for server, (listener, target) in wanted.items():
            last = before.get(listener.target_group, {}).get(target.id, "initial")
            self.probes[listener.target_group][target.id] = haproxy.verdict(
                last, stats[server], listener.probe, now - self._since[server]
            )

    @property
    def serves(self) -> bool:
        return all("healthy" in verdicts.values() for verdicts in self.probes.values())

    def remove(self) -> None:
        self._halt()
        if self._return_path:
            self._return_path.remove()
        self._router.disconnect(self._link)

    def _halt(self) -> None:
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()

    def _load(self, balancer: Balancer, healthy: set[str]) -> None:
        """Starts a new HAProxy. The one before it serves its connections to their end."""
        (self._directory / "haproxy.cfg").write_text(haproxy.configuration(balancer, healthy))
        self._processes = [process for process in self._processes if process.poll() is None]
        handover = ["-sf", str(self._processes[-1].pid)] if self._processes else []
        with in_network(self._link.namespace), self._log.open("a") as log:
            argv = [*self._images.appliance("haproxy"), "-db", "-f", "haproxy.cfg", *handover]
            process = subprocess.Popen(argv, cwd=self._directory, stdout=log, stderr=log)

        def serving() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"HAProxy did not start; see {self._log}")
            with suppress(OSError):
                return f"\nPid: {process.pid}\n" in self._ask("show info")
            return False

        wait_for("HAProxy to start", serving)
        self._processes.append(process)
        self._loaded = haproxy.configuration(balancer)
        self._draining = {}
        self._registered = {
            server: listener
            for listener in balancer.listeners
            for target in listener.targets
            if (server := haproxy.server(listener, target)) in healthy
        }

    def _healthy(self) -> set[str]:
        return {server for server, stat in self._stats().items() if stat["status"].startswith("UP")}

    def _stats(self) -> dict[str, dict[str, str]]:
        rows = csv.DictReader(self._ask("show stat").removeprefix("# ").splitlines())
        return {f"{row['pxname']}/{row['svname']}": row for row in rows}

    def _ask(self, *commands: str) -> str:
        return ask(self._directory / haproxy.SOCKET, "; ".join(commands), timeout=10)
