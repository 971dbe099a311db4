"""What an API host tells operators: its healer's state, who gets 429s, and why it did not start."""

from dataclasses import dataclass
from typing import Any, Literal

from infra.plan.spec import read_versioned

State = Literal["waiting", "extending", "admitting", "watching", "held", "replacing"]

PROBE_UNIT = "kubespoke-probe"
THROTTLED = "/v1/api/throttled"

FORMAT = 1


@dataclass(frozen=True)
class Verdict:
    state: State
    reason: str
    message: str
    host: str | None = None


def read_launch_failure(s3: Any, bucket: str, host: str) -> str | None:
    try:
        content = s3.get_object(Bucket=bucket, Key=launch_key(host))["Body"].read()
    except s3.exceptions.NoSuchKey:
        return None
    return str(read_versioned(content, FORMAT, launch_key(host))["said"])


def launch_key(host: str) -> str:
    return f"launches/{host}.json"
