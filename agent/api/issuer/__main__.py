import json
import resource
import sys
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from agent.api.issuer.limits import Limits
from agent.api.issuer.people import People
from agent.api.issuer.server import Issuer
from agent.api.issuer.sts import Sts
from agent.boot.host import PATIENT
from agent.serving import daemon_options, serve
from infra.errors import KubespokeError
from infra.keys.keyring import Keyring
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import region_of, sts_endpoint

options = daemon_options(
    "Trades proof of an AWS identity for a Kubernetes certificate.",
    cluster=str,
    secret_prefix=str,
    access=Path,
    rate=int,
    rate_per_key=int,
    concurrency=int,
)
region = region_of(options.cluster)
# The authority's key lives in this process alone, and a core dump would put it on disk.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
try:
    secrets = boto3.client("secretsmanager", region, config=PATIENT)
    authority = Keyring(secrets, options.secret_prefix).authority(KUBERNETES_CA)
except (KubespokeError, BotoCoreError, ClientError) as error:
    sys.exit(f"cannot read the key of {KUBERNETES_CA}: {error}")

issuer = Issuer(
    cluster=options.cluster,
    authority=authority,
    people=People(json.loads(options.access.read_bytes())),
    sts=Sts(sts_endpoint(region)),
    limits=Limits(options.rate, options.rate_per_key, options.concurrency),
)
serve(issuer.application(), options)
