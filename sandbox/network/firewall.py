"""Keeps the router's rules in step with the account."""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from infra.errors import KubespokeError
from sandbox.network.passages import passages
from sandbox.network.ruleset import ruleset
from sandbox.network.topology import Topology


class Firewall:
    """An address that the loaded rules do not name reaches no other, and none reaches it."""

    def __init__(self, record: Path, nft: list[str], is_free: Callable[[str], bool]) -> None:
        self.s3_only: list[str] = []
        """Who may call S3 alone. All services share an address, so the account sees to that."""
        self._record = record
        self._nft = nft
        self._is_free = is_free
        self._topology = Topology()
        self._loaded = ""
        self._load(ruleset([]))

    def converge(self, topology: Topology) -> None:
        # The account forgets a terminated host's interface at once. On AWS the host keeps it while
        # it shuts down, and so can finish its requests and close its connections.
        lingering = {
            id_: interface
            for id_, interface in self._topology.interfaces.items()
            if id_ not in topology.interfaces and not self._is_free(str(interface.blocks[0][0]))
        }
        topology = replace(topology, interfaces=topology.interfaces | lingering)
        if topology != self._topology:
            found = list(passages(topology))
            self._load(ruleset(found))
            self.s3_only = [str(passage.source) for passage in found if passage.s3_only]
            self._topology = topology

    def _load(self, rules: str) -> None:
        if rules == self._loaded:
            return
        draft = self._record.with_suffix(".draft")
        draft.write_text(rules)
        result = subprocess.run([*self._nft, "-f", draft], capture_output=True, text=True)
        if result.returncode:
            raise KubespokeError(f"nftables refused the network's rules:\n{result.stderr}")
        draft.replace(self._record)
        self._loaded = rules
