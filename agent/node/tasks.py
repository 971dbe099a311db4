"""What an operator may have a node do."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from agent.boot.host import Host, run
from infra.errors import KubespokeError
from infra.keys.tokens import signer_id
from infra.protocol.node import REFRESH_TOKENS
from infra.waiting import poll

REFRESH_SECONDS = 150
_PODS = "/var/lib/kubelet/pods"
_MAX_TOKEN_BYTES = 64 * 1024


def refresh_tokens(host: Host, leaving: str) -> dict[str, Any]:
    """Ends when no pod holds a token from that key. A kubelet that starts asks for new ones."""
    if held := tokens_of(host, leaving):
        run("systemctl", "try-restart", "kubelet")
    for _ in poll(REFRESH_SECONDS):
        if not (left := tokens_of(host, leaving)):
            return {"tokens": len(held)}
    pod = left[0].relative_to(host.path(_PODS)).parts[0]
    raise KubespokeError(f"the pod with the uid {pod} keeps its old token; delete it")


def tokens_of(host: Host, key: str) -> list[Path]:
    found = []
    # The kubelet swaps the link `..data` to a new directory when a volume's content changes.
    for volume in host.path(_PODS).glob("*/volumes/kubernetes.io~projected/*/..data"):
        with suppress(OSError):  # a pod may go, or its content change, while we read
            for path in filter(Path.is_file, volume.resolve().rglob("*")):
                with path.open("rb") as file:
                    found += [path] if signer_id(file.read(_MAX_TOKEN_BYTES)) == key else []
    return found


TASKS = {REFRESH_TOKENS: refresh_tokens}
