"""A running load balancer: HAProxy in a namespace that has the balancer's addresses."""

import csv
import logging
import os
import socket
import subprocess
import time
from contextlib import suppress

from sandbox.kernel.syscalls import in_network
from sandbox.network import haproxy
from sandbox.network.balancers import Balancer
from sandbox.network.router import Router
from sandbox.state import State
from sandbox.waiting import wait_for


class Appliance:
    def __init__(self, balancer: Balancer, state: State, router: Router, argv: list[str]) -> None:
        self.addresses = balancer.addresses
        self._directory = state / "balancers" / balancer.name
        self._directory.mkdir(parents=True, exist_ok=True)
        self._log = state.log(f"balancer-{balancer.name}")
        self._argv = argv
        self._router = router
        self._link = router.connect(balancer.name, list(balancer.addresses.values()))
        self._processes: list[subprocess.Popen[bytes]] = []  # the last one takes new connections
        self._loaded = ""
        self._delays: dict[str, int] = {}  # of the registered servers
        self._draining: dict[str, float] = {}  # until when

    def converge(self, balancer: Balancer) -> None:
        if not balancer.listeners:
            self._halt()
            return
        alive = bool(self._processes) and self._processes[-1].poll() is None
        if not alive or haproxy.configuration(balancer) != self._loaded:
            self._load(balancer, self._healthy() if alive else set())

        wanted = {
            haproxy.server(listener, target): (listener, target)
            for listener in balancer.listeners
            for target in listener.targets
        }
        for server, (listener, target) in wanted.items():
            if self._draining.pop(server, None):
                self._ask(*haproxy.weigh(server, haproxy.WEIGHT))
            elif server not in self._delays:
                logging.info("%s: registering %s", balancer.name, server)
                self._ask(*haproxy.register(balancer, listener, target))
            self._delays[server] = listener.deregistration_delay
        for server in self._delays.keys() - wanted.keys():
            logging.info("%s: draining %s", balancer.name, server)
            self._ask(*haproxy.weigh(server, 0))
            self._draining[server] = time.monotonic() + self._delays.pop(server)
        for server, deadline in list(self._draining.items()):
            if time.monotonic() > deadline:
                self._ask(*haproxy.remove(server))
                del self._draining[server]

    def remove(self) -> None:
        self._halt()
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
            argv = [*self._argv, "-db", "-f", "haproxy.cfg", *handover]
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
        self._delays = {
            server: listener.deregistration_delay
            for listener in balancer.listeners
            for target in listener.targets
            if (server := haproxy.server(listener, target)) in healthy
        }

    def _healthy(self) -> set[str]:
        rows = csv.DictReader(self._ask("show stat").removeprefix("# ").splitlines())
        return {f"{r['pxname']}/{r['svname']}" for r in rows if r["status"].startswith("UP")}

    def _ask(self, *commands: str) -> str:
        directory = os.open(self._directory, os.O_RDONLY)  # its path may be too long for a socket
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(10)
                connection.connect(f"/proc/self/fd/{directory}/{haproxy.SOCKET}")
                connection.sendall(f"{'; '.join(commands)}\n".encode())
                return connection.makefile().read()
        finally:
            os.close(directory)
