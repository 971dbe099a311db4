"""Upstream's whole conformance suite. FOCUS, a regular expression, picks some of its tests."""

import os
from collections import Counter
from xml.etree import ElementTree

from sandbox.toolchain import builds
from tests.drills.conformance.images import add_images
from tests.drills.defaults import WORK, use_built_mirror, write_fleet
from tests.drills.spokes.addons.test_ordinary import kubectl_top_works
from tests.fleets import ROOT, plan_of

REPORTS = ROOT / "bench-results/conformance"
KEYS = {
    "guard_rails.daemonset_credentials": "warn",
    "pools": {"work": WORK | {"min": 2, "prefixes": 8}},  # room for eight tests' pods at once
}


def test_every_conformance_test_passes(empty):
    use_built_mirror(empty, fleet := write_fleet(empty, KEYS))
    add_images(builds.conformance(plan_of("alpha", fleet).kubernetes))
    empty.run("up", "-f", fleet)
    kubectl_top_works(empty)  # until then, no namespace can be deleted
    run_suite(empty)


def run_suite(sandbox):
    version = plan_of("alpha", sandbox.fleet).kubernetes
    built, kubectl = builds.conformance(version).path, builds.kubernetes(version).path / "kubectl"
    focus = os.environ.get("FOCUS", "")
    (report := REPORTS / "junit_01.xml").unlink(missing_ok=True)
    suite = (
        *(built / "ginkgo", "--procs=12", "--timeout=3h", "--no-color", "--silence-skips"),
        *("--label-filter=Conformance", f"--focus={focus}", built / "e2e.test", "--"),
        *("--provider=skeleton", "--context=alpha", f"--kubectl-path={kubectl}"),
        # The sandbox has no images of the EBS CSI driver, so not all system pods become ready.
        *("--minStartupPods=-1", "--system-daemonsets-startup-timeout=0"),
        f"--report-dir={REPORTS}",
    )
    sandbox.start("exec", "--", *suite).wait()
    cases = [
        case
        for case in ElementTree.parse(report).iter("testcase")
        if "[Conformance]" in case.get("name") and (not focus or case.get("status") != "skipped")
    ]
    print(dict(Counter(case.get("status") for case in cases)))
    assert cases
    assert [case.get("name") for case in cases if case.get("status") != "passed"] == []
