"""One instance's way through a group, from Pending to Terminated."""

from dataclasses import dataclass, field

from sandbox.cloud.autoscaling.model import (
    LAUNCHING,
    TERMINATING,
    Activity,
    Cloud,
    Hook,
    Settings,
    Template,
)


@dataclass
class Wait:
    """A lifecycle action that has yet to be completed."""

    hook: Hook
    began: float
    heartbeat: float

    @property
    def deadline(self) -> float:
        return min(self.heartbeat + self.hook.timeout, self.began + self.hook.global_timeout)


@dataclass(kw_only=True, eq=False)
class Member:
    id: str
    zone: str
    template: Template
    activities: list[Activity]
    """Its launch, and later its termination."""
    protected: bool = False
    state: str = "Pending"
    in_service_at: float | None = None
    fault: str | None = None
    """Why it is unhealthy."""
    waits: dict[str, Wait] = field(default_factory=dict)
    runs_termination_hooks: bool = True

    @property
    def leaving(self) -> bool:
        return self.state.startswith("Terminat")

    def has_served(self, seconds: int, now: float) -> bool:
        return self.in_service_at is not None and now >= self.in_service_at + seconds

    def is_ready(self, now: float, warmup: int, settings: Settings, cloud: Cloud) -> bool:
        probed = not settings.checks_balancer or cloud.target_states(self.id) <= {"healthy"}
        return not self.fault and self.has_served(warmup, now) and probed

    def step(self, now: float, settings: Settings, cloud: Cloud) -> None:
        for name, wait in list(self.waits.items()):
            if name in self.waits and now >= wait.deadline:
                self.complete(name, wait.hook.default_result, now, "Heartbeat Timeout")
        if not self.leaving and "HealthCheck" not in settings.suspended:
            self.fault = self.fault or self._examine(now, settings, cloud)
        if self.state.startswith("Pending") and self.fault:
            self.leave(now, f"an instance was taken out of service in response to {self.fault}")

        if self.state == "Pending":
            self._hold("Pending:Wait", LAUNCHING, now, settings)
        if self.state == "Pending:Wait" and not self.waits:
            self.state, self.in_service_at = "InService", now
            self.activities[-1].end(now, "Successful")
            if "AddToLoadBalancer" not in settings.suspended:
                cloud.register(self.id)
        if self.state == "Terminating":
            cloud.deregister(self.id)
            if "draining" in cloud.target_states(self.id):
                self.activities[-1].status = "WaitingForELBConnectionDraining"
            elif self.runs_termination_hooks:
                self._hold("Terminating:Wait", TERMINATING, now, settings)
            else:
                self.state = "Terminating:Wait"
        if self.state == "Terminating:Wait" and not self.waits:
            cloud.terminate(self.id)
            self.state = "Terminated"
            self.activities[-1].end(now, "Successful")

    def complete(self, hook: str, result: str, now: float, how: str = "ABANDON Result") -> None:
        del self.waits[hook]
        if result == "ABANDON":
            self.waits.clear()
            if not self.leaving:
                self.fault = f"its launch hook {hook} being abandoned: {how}"
                self.leave(now, f"an instance was taken out of service in response to {self.fault}")

    def leave(self, now: float, cause: str) -> None:
        if self.in_service_at is None:
            self.activities[-1].end(now, "Cancelled", f"The launch did not finish: {cause}.")
            # A launch that is merely called off ends at once, so that a destroy needs no host.
            self.runs_termination_hooks = self.fault is not None
        self.state = "Terminating"
        self.waits.clear()
        description = f"Terminating EC2 instance: {self.id}"
        self.activities.append(Activity(description=description, cause=cause, started=now))

    def _hold(self, state: str, transition: str, now: float, settings: Settings) -> None:
        self.state = state
        hooks = (hook for hook in settings.hooks if hook.transition == transition)
        self.waits = {hook.name: Wait(hook, now, now) for hook in hooks}
        self.activities[-1].status = "MidLifecycleAction"

    def _examine(self, now: float, settings: Settings, cloud: Cloud) -> str | None:
        if not cloud.is_running(self.id):  # the grace period does not cover this
            return "an EC2 health check indicating it has been terminated or stopped"
        if not self.has_served(settings.grace_period, now):
            return None
        if cloud.is_impaired(self.id):
            return "an EC2 instance status checks failure"
        if settings.checks_balancer and "unhealthy" in cloud.target_states(self.id):
            return "an ELB system health check failure"
        return None
