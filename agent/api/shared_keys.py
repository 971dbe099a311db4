"""The keys that must be the same on every API server."""

from agent.boot.certificates import write_keys
from agent.boot.host import Host
from agent.boot.key_files import shared_key_files
from infra.plan.spec import SHARED_KEY_IDS_FILE


def install_shared_keys(host: Host, *, afresh: bool = False) -> None:
    if afresh or not host.path(SHARED_KEY_IDS_FILE).exists():
        write_keys(host, shared_key_files(host))
