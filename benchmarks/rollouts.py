"""What a rollout adds to the work that it cannot avoid. As a script, it times the smoke tests."""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.commands import KUBESPOKE
from benchmarks.measuring import ROOT, Figure, seconds

_STACKS = ("hub", "beta", "beta.addons", "alpha", "alpha.addons")


def idle(scratch: Path) -> Iterator[Figure]:
    env = os.environ | {"KUBESPOKE_SANDBOX": str(scratch / "sandbox")}
    operator = (str(KUBESPOKE), "sandbox", "exec", "--")

    def ratio() -> float:
        entering = seconds(*operator, "true", env=env)

        def taken(*argv: str) -> float:
            return seconds(*operator, *argv, env=env) - entering

        previews = sum(taken("pulumi", "preview", "-s", stack) for stack in _STACKS)
        smoke = subprocess.check_output([*operator, "python", "-m", __name__], cwd=ROOT, env=env)
        return taken("kubespoke", "rollout", "--soak=0") / (previews + float(smoke))

    try:
        seconds(KUBESPOKE, "sandbox", "up", env=env)
        value = median(ratio() for _ in range(3))
    finally:
        seconds(KUBESPOKE, "sandbox", "down", env=env)
    name = "a rollout that changes nothing, against its previews and smoke tests, median of 3"
    yield Figure(name=name, value=value, target=1.3, unit="times")


def _smoke_tests() -> float:
    """One cluster after the other, as their waves are."""
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from kubespoke.operations.demo.deploy import plans_by_wave
    from kubespoke.operations.smoke import smoke_test_all

    fleet = load_fleet()
    account, started = LiveAccount.of(fleet), time.monotonic()
    for plan in plans_by_wave(fleet):
        [report] = smoke_test_all(account, [plan], required=True)
        if not report.ok:
            raise SystemExit("\n".join(report.lines()))
    return time.monotonic() - started


if __name__ == "__main__":
    print(_smoke_tests())
