"""The two ways into a cluster's API: through its issuer, or with its CA's own key."""

import base64
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import boto3
from cryptography import x509
from cryptography.x509.oid import NameOID

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import credentials_of, plain_errors
from infra.errors import KubespokeError
from infra.keys.certificates import issue
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import cluster_id
from infra.plan import ports
from infra.plan.addons import GroupPlan
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.credentials.cache import Slot
from kubespoke.operations.clients.credentials.cas import operator_name, published_bundle
from kubespoke.operations.clients.credentials.credential import API_VERSION, Source
from kubespoke.operations.clients.credentials.exchange import Exchange
from kubespoke.operations.clients.credentials.invitation import Invitation
from kubespoke.operations.clients.credentials.kubeconfig import Access

# Kubernetes cannot revoke a certificate, so it is short-lived.
BREAK_GLASS_LIFETIME = timedelta(hours=12)


def issuer_of(account: LiveAccount, names: ClusterNames) -> Source:
    return Source(
        cluster=cluster_id(account.id, names.region, names.fleet, names.cluster),
        host=balancer_name(account, names),
        port=ports.ISSUER,
        bundle=published_bundle(account, names, KUBERNETES_CA),
        profile=_profile_in_use(account.session),
    )


def issued_access(
    account: LiveAccount, names: ClusterNames, context: str, groups: Sequence[GroupPlan] = ()
) -> Access:
    """The context gets a namespace of the caller's `groups`, unless `default` is one."""
    source = issuer_of(account, names)
    subject = _sign_in(source, account.session).subject
    own = {each.value for each in subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME)}
    namespaces = [name for group in groups if group.name in own for name in group.namespaces]
    needless = "default" in namespaces or "system:masters" in own
    namespace = None if needless else next(iter(namespaces), None)
    return replace(_through(source, account.id, names, context), namespace=namespace)


def invited_access(invitation: Invitation, context: str) -> Access:
    """It calls no AWS API, so it needs no permission there."""
    names = invitation.names
    with plain_errors("sign in to AWS"):
        session = boto3.Session(region_name=names.region)
        credentials_of(session)
    source = invitation.source(_profile_in_use(session))
    _sign_in(source, session)
    access = _through(source, source.cluster.partition("/")[0], names, context)
    return replace(access, namespace=invitation.namespace)


def _sign_in(source: Source, session: boto3.Session) -> x509.Certificate:
    """Never from the cache: a context is written only if it works now."""
    Slot(source).write(credential := Exchange(source, session).fetch())
    return x509.load_pem_x509_certificate(credential.certificate.encode())


def _through(source: Source, account_id: str, names: ClusterNames, context: str) -> Access:
    plugin = {
        "apiVersion": API_VERSION,
        # By its full path, since kubespoke's own environment is often not on PATH.
        "command": shutil.which("kubespoke", path=Path(sys.executable).parent) or "kubespoke",
        "args": ["credential", *source.arguments()],
        "interactiveMode": "IfAvailable",  # a profile may ask for an MFA code
        "installHint": "Install kubespoke, and run `kubespoke kubeconfig` again.",
    }
    return _access(account_id, names, context, source.host, source.bundle, {"exec": plugin})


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
    return _access(account.id, names, context, host, bundle, user)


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


def _profile_in_use(session: boto3.Session) -> str | None:
    """Keys in the environment win over a profile that is named there."""
    credentials = session.get_credentials()
    named = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE")
    in_use = named and credentials and credentials.method != "env"
    return session.profile_name if in_use else None


def _access(
    account_id: str,
    names: ClusterNames,
    context: str,
    host: str,
    bundle: str,
    user: dict[str, Any],
) -> Access:
    return Access(
        context=context,
        entry=f"kubespoke/{names.fleet}/{names.cluster}",
        home=f"{account_id}/{names.region}",
        cluster={"server": f"https://{host}", "certificate-authority-data": _base64(bundle)},
        user=user,
    )


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
