"""One set of numbers for the load balancer, the API server, systemd, the group and its healers.

They must keep their order: the NLB notices that a server is leaving, then the server stops
taking requests, and only then may systemd kill it.
"""

from dataclasses import dataclass

# kube-apiserver's own --request-timeout, which it grants to requests in flight.
_REQUEST_TIMEOUT = 60


@dataclass(frozen=True, kw_only=True)
class Timers:
    """All in seconds, but for `probe_threshold`, which counts probes."""

    probe_interval: int
    probe_timeout: int
    probe_threshold: int
    margin: int
    watch_drain: int
    deregistration_delay: int
    """How long the NLB keeps a leaving host's connections. AWS advises at least 120 s."""
    launch_timeout: int
    """How long a new host has to become ready, once etcd answers."""
    warm_up: int
    """From a new host's admission to the end of the host that it replaces. The NLB registers
    it only then, which can take minutes."""
    heal_interval: int
    heal_threshold: int
    """How long a host may stay unready by a fault of its own."""
    ship_interval: int
    """Between uploads of logs, and so the most that a host which crashes takes with it."""
    block_notice: int
    """From the signal to a Capacity Block's pods until AWS begins to terminate their nodes. A job
    gets as much before planned maintenance."""
    health_interval: int
    """Between a node's checks of itself."""
    health_threshold: int
    """How long its kubelet, containerd or disk may give no answer. It names a hung kubelet before
    repair acts on a node that is merely not ready."""
    repair_threshold: int
    """How long a node may be not ready."""
    repair_timeout: int
    """For a reboot and for a test. A job waits as long for a node in place of a lost one."""
    loan_timeout: int
    """How long a job that is larger than its quota waits before other loans are called in."""

    @property
    def probe_detection(self) -> int:
        return self.probe_interval * self.probe_threshold + self.probe_timeout

    @property
    def shutdown_delay(self) -> int:
        return self.probe_detection + self.margin

    @property
    def stop_timeout(self) -> int:
        return self.shutdown_delay + max(self.watch_drain, _REQUEST_TIMEOUT) + self.margin


TIMERS = {
    "safe": Timers(
        probe_interval=10,
        probe_timeout=6,
        probe_threshold=2,
        margin=20,
        watch_drain=60,
        deregistration_delay=120,
        launch_timeout=600,
        warm_up=300,
        heal_interval=15,
        heal_threshold=300,
        ship_interval=30,
        block_notice=600,
        health_interval=10,
        health_threshold=40,
        repair_threshold=60,
        repair_timeout=1200,
        loan_timeout=1800,
    ),
    "fast": Timers(
        # 5 s and 2 probes are the least that a Network Load Balancer accepts.
        probe_interval=5,
        probe_timeout=3,
        probe_threshold=2,
        margin=2,
        watch_drain=5,
        deregistration_delay=15,
        launch_timeout=120,
        warm_up=20,
        heal_interval=3,
        heal_threshold=40,
        ship_interval=10,
        block_notice=30,
        health_interval=2,
        health_threshold=20,
        repair_threshold=20,
        repair_timeout=240,
        loan_timeout=60,
    ),
}
