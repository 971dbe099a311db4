"""A fault that is off until asked for: AWS throttles hosts, and IAM is late to know their roles."""

import random
from dataclasses import dataclass, field

from sandbox.cloud.iam.refusal import RefusedError

PATH = "/_sandbox/hindrance"


class HinderedError(RefusedError):
    """A refusal that no policy is to blame for."""


@dataclass(kw_only=True)
class Hindrance:
    throttle: int = 0
    """The percentage of calls."""
    iam_delay: float = 0
    """Seconds. A change reaches each service by itself, so each counts from a host's first call."""
    _first_calls: dict[tuple[str, str], float] = field(default_factory=dict)

    def throttles(self) -> bool:
        return random.randrange(100) < self.throttle

    def check_rate(self) -> None:
        if self.throttles():
            raise HinderedError("Throttling", "Rate exceeded", 400)

    def check_role(self, instance: str, service: str, now: float) -> None:
        if now < self._first_calls.setdefault((instance, service), now) + self.iam_delay:
            message = f"User: {instance} is not authorized, as {service} does not know its role yet"
            raise HinderedError("AccessDenied", message)
