"""The file from which a person with no fleet file, and no rights in AWS, makes a kubeconfig."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from infra.errors import BadInputError
from infra.plan.names import ClusterNames
from infra.plan.spec import read_versioned
from kubespoke.operations.clients.credentials.credential import Source
from spokes.jobs.plan import check_name

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Invitation:
    """It holds no secret, and no command that kubectl would run."""

    cluster: str
    issuer: str
    trust: str
    """These three are as in the arguments of `kubespoke credential`."""
    namespace: str

    @classmethod
    def to(cls, source: Source, namespace: str) -> Self:
        arguments = (each.removeprefix("--").split("=", 1) for each in source.arguments())
        return cls(namespace=namespace, **{k: v for k, v in arguments if k != "profile"})

    def source(self, profile: str | None = None) -> Source:
        return Source.parse(self.cluster, self.issuer, self.trust, profile)

    @property
    def names(self) -> ClusterNames:
        _, region, fleet, cluster = self.cluster.split("/")
        return ClusterNames(fleet, cluster, region)

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2).encode() + b"\n"

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            invitation = cls(**read_versioned(path.read_bytes(), FORMAT, str(path)))
            invitation.source()
            check_name("namespace", invitation.namespace)
        except OSError as error:
            raise BadInputError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, TypeError, BadInputError):
            raise BadInputError(
                f"{path} is not the file that `kubespoke onboard` wrote; "
                "give the CLUSTER.json from your operator, as it came"
            ) from None
        return invitation
