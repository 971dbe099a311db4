"""Polls, decides and acts, for as long as the host lives."""

import time
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from agent.api.healer.decision import Memory, View, decide
from agent.api.healer.launch_failure import LaunchFailure
from agent.api.healer.scaling import Scaling
from agent.api.probe import answers
from agent.boot.aws import FEW_RETRIES, sign_in
from agent.boot.host import read_references
from agent.daemon import flags, record, run_daemon
from infra.client_tls import from_files
from infra.errors import KubespokeError
from infra.plan.spec import (
    INSTANCE_ID_FILE,
    REFERENCES_FILE,
    certificate_file,
    key_file,
    trust_file,
)
from infra.protocol.api_host import Verdict
from infra.protocol.maintenance import read_marker

FORMAT = 1
# The journal's last line is the healer's state. Saying it again keeps it from being rotated away.
REPEAT_SECONDS = 300


def main(options: Namespace) -> None:
    session = sign_in(options.region)
    scaling = Scaling(
        autoscaling=session.client("autoscaling", config=FEW_RETRIES),
        elbv2=session.client("elbv2", config=FEW_RETRIES),
        group=options.group,
        hook=options.hook,
        target_group=options.target_group,
    )
    s3, bucket = (
        session.client("s3", config=FEW_RETRIES),
        read_references(Path(REFERENCES_FILE)).bucket,
    )
    me = Path(INSTANCE_ID_FILE).read_text(encoding="utf-8").strip()
    launch_failure = LaunchFailure(s3=s3, bucket=bucket, host=me)
    own_checks = (
        f"http://{options.address}:{options.probe_port}/readyz",
        f"https://{options.address}:{options.issuer_port}/healthz",
    )

    def observe() -> View:
        return View(
            me=me,
            serving=_serving(own_checks, options.timeout),
            etcd=_has_quorum(options.etcd.split(","), options.timeout),
            maintenance=read_marker(s3, bucket) is not None,
            # Last, so that it is fresh: another healer may have acted while we waited for etcd.
            group=scaling.describe(),
            time=time.monotonic(),
        )

    memory, logged, logged_at = Memory(), None, 0.0
    while True:
        try:
            verdict, memory = decide(observe(), memory, options.threshold)
            scaling.carry_out(verdict)
            if verdict.reason == "starting":
                launch_failure.report()
        except (KubespokeError, BotoCoreError, ClientError) as error:
            verdict = Verdict("held", "aws-error", str(error))
        if verdict != logged or time.monotonic() - logged_at > REPEAT_SECONDS:
            record("healing", format=FORMAT, **asdict(verdict))
            logged, logged_at = verdict, time.monotonic()
        time.sleep(options.interval)


def _serving(urls: Sequence[str], timeout: float) -> bool:
    tls = from_files(trust_file("kubernetes"))
    return all(answers(url, tls, timeout) for url in urls)


def _has_quorum(members: Sequence[str], timeout: float) -> bool:
    """A member's /health makes a quorum read, so one good answer speaks for the etcd cluster.

    It goes around the API server, which is how a host tells its own fault from etcd's.
    """
    tls = from_files(trust_file("etcd"), certificate_file("etcd-client"), key_file("etcd-client"))
    with ThreadPoolExecutor(len(members)) as pool:
        return any(pool.map(lambda url: answers(f"{url}/health", tls, timeout), members))


texts = ("address", "region", "group", "hook", "target_group", "etcd")
numbers = ("probe_port", "issuer_port", "timeout", "interval", "threshold")
run_daemon(main, flags(__doc__, **dict.fromkeys(texts, str), **dict.fromkeys(numbers, int)))
