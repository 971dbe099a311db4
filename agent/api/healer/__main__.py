"""Looks, decides and acts, for as long as the host lives."""

import argparse
import json
import sys
import time
from dataclasses import asdict
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from agent.api.healer.checks import has_quorum, serving
from agent.api.healer.decision import Memory, View, decide
from agent.api.healer.scaling import Scaling
from agent.api.launch_failure import LaunchFailure
from agent.boot.aws import BRISK, sign_in
from infra.errors import KubespokeError
from infra.plan.spec import INSTANCE_ID_FILE, REFERENCES_FILE
from infra.protocol.api_host import Verdict
from infra.protocol.maintenance import read_marker

FORMAT = 1
# The journal's last line is the healer's state. Saying it again keeps it from being rotated away.
REPEAT_SECONDS = 300

parser = argparse.ArgumentParser(description=__doc__)
for name in ("address", "region", "group", "hook", "target-group", "etcd"):
    parser.add_argument(f"--{name}", required=True)
for name in ("probe-port", "issuer-port", "timeout", "interval", "threshold"):
    parser.add_argument(f"--{name}", type=int, required=True)
options = parser.parse_args()

try:
    session = sign_in(options.region)
except KubespokeError as error:
    sys.exit(str(error))
scaling = Scaling(
    autoscaling=session.client("autoscaling", config=BRISK),
    balancing=session.client("elbv2", config=BRISK),
    group=options.group,
    hook=options.hook,
    target_group=options.target_group,
)
s3 = session.client("s3", config=BRISK)
bucket = json.loads(Path(REFERENCES_FILE).read_bytes())["bucket"]
me = Path(INSTANCE_ID_FILE).read_text(encoding="utf-8").strip()
last_words = LaunchFailure(s3=s3, host=me)
own_checks = (
    f"http://{options.address}:{options.probe_port}/readyz",
    f"https://{options.address}:{options.issuer_port}/healthz",
)


def look() -> View:
    return View(
        me=me,
        serving=serving(own_checks, options.timeout),
        etcd=has_quorum(options.etcd.split(","), options.timeout),
        maintenance=read_marker(s3, bucket) is not None,
        # Last, so that it is fresh: another healer may have acted while we waited for etcd.
        group=scaling.describe(),
        time=time.monotonic(),
    )


memory, said, said_at = Memory(), None, 0.0
while True:
    try:
        verdict, memory = decide(look(), memory, options.threshold)
        scaling.carry_out(verdict)
        if verdict.reason == "starting":
            last_words.leave()
    except (KubespokeError, BotoCoreError, ClientError) as error:
        verdict = Verdict("held", "aws-error", str(error))
    if verdict != said or time.monotonic() - said_at > REPEAT_SECONDS:
        print(json.dumps({"event": "healing", "format": FORMAT, **asdict(verdict)}), flush=True)
        said, said_at = verdict, time.monotonic()
    time.sleep(options.interval)
