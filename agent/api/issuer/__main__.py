"""Trades proof of an AWS identity for a Kubernetes certificate."""

import json
import resource
from argparse import Namespace
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from agent.api.issuer.access import Access
from agent.api.issuer.ec2 import NO_RETRIES, Ec2
from agent.api.issuer.hosts import Hosts
from agent.api.issuer.inventory import Inventory
from agent.api.issuer.limits import Limits
from agent.api.issuer.reaper import Reaper
from agent.api.issuer.server import Issuer
from agent.api.issuer.sts import Sts
from agent.boot.aws import FEW_RETRIES, MANY_RETRIES, sign_in
from agent.daemon import flags, run_daemon
from agent.serving import SERVER_FLAGS, serve, use_small_buffers
from infra.errors import KubespokeError
from infra.keys.keyring import Keyring
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import region_of, sts_endpoint
from infra.release.bucket import Bucket


def main(options: Namespace) -> None:
    region = region_of(options.cluster)
    # The CA's key lives in this process alone, and a core dump would put it on disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        session = sign_in(region)
        secrets = session.client("secretsmanager", config=MANY_RETRIES)
        ca = Keyring(secrets, options.secret_prefix).ca(KUBERNETES_CA)
    except (KubespokeError, BotoCoreError, ClientError) as error:
        raise KubespokeError(f"cannot read the key of {KUBERNETES_CA}: {error}") from error

    ec2 = Ec2(session.client("ec2", config=NO_RETRIES))
    hosts = Hosts(**json.loads(options.hosts.read_bytes()))
    issuer = Issuer(
        cluster=options.cluster,
        address=options.address,
        ca=ca,
        access=Access(
            bucket=Bucket(session.client("s3", config=FEW_RETRIES), hosts.bucket),
            interval=options.access_interval,
            webhook=(options.webhook_address, options.webhook_port),
        ),
        hosts=hosts,
        sts=Sts(sts_endpoint(region)),
        inventory=Inventory(ec2, {**hosts.tags, hosts.role_tag: "api"}),
        limits=Limits(options.rate, options.rate_per_key, options.concurrency),
    )
    reaper = Reaper(
        ec2=ec2,
        api=options.server,
        trust=options.trust,
        certificate=options.client_certificate,
        key=options.client_key,
        instance_id_file=options.instance_id_file,
        interval=options.sweep_interval,
    )
    application = issuer.application()
    application.cleanup_ctx.append(reaper.sweeps)
    use_small_buffers()
    serve(application, options)


parser = flags(
    __doc__,
    **SERVER_FLAGS,
    cluster=str,
    secret_prefix=str,
    access_interval=float,
    webhook_address=str,
    webhook_port=int,
    rate=int,
    rate_per_key=int,
    concurrency=int,
    hosts=Path,
    server=str,
    trust=str,
    client_certificate=str,
    client_key=str,
    instance_id_file=Path,
    sweep_interval=float,
)
run_daemon(main, parser)
