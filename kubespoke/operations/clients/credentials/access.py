"""The two ways into a cluster's API: through its issuer, or with its CA's own key."""

import base64
import os
import shutil
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import KubespokeError
from infra.keys.certificates import issue
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import cluster_id
from infra.plan import ports
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.credentials.cache import Slot
from kubespoke.operations.clients.credentials.cas import operator_name, published_bundle
from kubespoke.operations.clients.credentials.credential import API_VERSION, Source
from kubespoke.operations.clients.credentials.exchange import Exchange
from kubespoke.operations.clients.credentials.kubeconfig import Access

# Kubernetes cannot revoke a certificate, so it is short-lived.
BREAK_GLASS_LIFETIME = timedelta(hours=12)


def issued_access(account: LiveAccount, names: ClusterNames, context: str) -> Access:
    source = Source(
        cluster=cluster_id(account.id, names.region, names.fleet, names.cluster),
        host=balancer_name(account, names),
        port=ports.ISSUER,
        bundle=published_bundle(account, names, KUBERNETES_CA),
        profile=_profile_in_use(account),
    )
    # Never from the cache: a context is written only if it works now.
    slot = Slot(source)
    slot.write(Exchange(source, account.session).fetch())
    plugin = {
        "apiVersion": API_VERSION,
        # By its full path, since kubespoke's own environment is often not on PATH.
        "command": shutil.which("kubespoke", path=Path(sys.executable).parent) or "kubespoke",
        "args": ["credential", *source.arguments()],
        "interactiveMode": "IfAvailable",  # a profile may ask for an MFA code
        "installHint": "Install kubespoke, and run `kubespoke kubeconfig` again.",
    }
    return _access(account, names, context, source.host, source.bundle, {"exec": plugin})


def break_glass_access(account: LiveAccount, names: ClusterNames, context: str) -> Access:
    """It needs AWS alone, and no path to the cluster."""
    host = balancer_name(account, names)
    with plain_errors(f"read the key of {names.cluster}'s {KUBERNETES_CA}"):
        keyring = account.keyring(names.secret_prefix)
        ca, bundle = keyring.ca(KUBERNETES_CA), keyring.bundle(KUBERNETES_CA)
    certificate = issue(
        ca,
        operator_name(account),
        groups=["system:masters"],
        lifetime=BREAK_GLASS_LIFETIME,
        client=True,
    )
    user = {
        "client-certificate-data": _base64(certificate.certificate),
        "client-key-data": _base64(certificate.key),
    }
    return _access(account, names, context, host, bundle, user)


def balancer_name(account: LiveAccount, names: ClusterNames) -> str:
    with plain_errors(f"find the load balancer of {names.cluster}"):
        balancers = account.session.client("elbv2", config=PATIENT)
        try:
            found = balancers.describe_load_balancers(Names=[names.load_balancer])
        except balancers.exceptions.LoadBalancerNotFoundException as error:
            raise KubespokeError(
                f"{names.cluster} is not up in {names.region} of account {account.id}; "
                f"run `pulumi up -s {names.cluster}` first"
            ) from error
    return found["LoadBalancers"][0]["DNSName"]


def _profile_in_use(account: LiveAccount) -> str | None:
    """Keys in the environment win over a profile that is named there."""
    credentials = account.session.get_credentials()
    named = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE")
    in_use = named and credentials and credentials.method != "env"
    return account.session.profile_name if in_use else None


def _access(
    account: LiveAccount,
    names: ClusterNames,
    context: str,
    host: str,
    bundle: str,
    user: dict[str, Any],
) -> Access:
    return Access(
        context=context,
        entry=f"kubespoke/{names.fleet}/{names.cluster}",
        home=f"{account.id}/{names.region}",
        cluster={"server": f"https://{host}", "certificate-authority-data": _base64(bundle)},
        user=user,
    )


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
