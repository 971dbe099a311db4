"""People in the emulated account, and the commands that they run."""

import json
from contextlib import suppress

import typer
from botocore.credentials import ReadOnlyCredentials
from typer.testing import CliRunner

from infra.release.downloads import cache_directory
from kubespoke.cli.kubeconfig import kubeconfig
from kubespoke.operations.clients.credentials import access
from sandbox.cloud.clients import ACCOUNT_ID, OPERATOR_ARN

ACCESS = {
    f"arn:aws:iam::{ACCOUNT_ID}:role/teams/Researcher": ["researchers", "ml"],
    OPERATOR_ARN: ["system:masters"],
}

# What docs/security.md says that `kubeconfig` needs, without and with `--break-glass`.
KUBECONFIG = {
    "elasticloadbalancing:DescribeLoadBalancers": "*",
    "s3:GetObject": "arn:aws:s3:::*/trust/kubernetes-ca.crt",
}
BREAK_GLASS = {
    "elasticloadbalancing:DescribeLoadBalancers": "*",
    "secretsmanager:GetSecretValue": (
        f"arn:aws:secretsmanager:*:{ACCOUNT_ID}:secret:kubespoke/*/alpha/kubernetes-ca-??????"
    ),
}


def assume(account, role, session, allowed=None):
    """`allowed` gives the role each action that it lists, on one resource."""
    iam = account.session.client("iam")
    trust = {"Effect": "Allow", "Principal": {"AWS": account.caller}, "Action": "sts:AssumeRole"}
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        iam.create_role(RoleName=role, Path="/teams/", AssumeRolePolicyDocument=policy)
    if allowed:
        statements = [{"Effect": "Allow", "Action": a, "Resource": r} for a, r in allowed.items()]
        document = json.dumps({"Version": "2012-10-17", "Statement": statements})
        iam.put_role_policy(RoleName=role, PolicyName="allowed", PolicyDocument=document)
    keys = account.session.client("sts").assume_role(
        RoleArn=f"arn:aws:iam::{account.id}:role/teams/{role}", RoleSessionName=session
    )["Credentials"]
    return ReadOnlyCredentials(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])


def sign_in(monkeypatch, home, keys):
    """Gives the test a home of its own, and these keys in its environment, or none."""
    monkeypatch.setenv("KUBESPOKE_CACHE", str(cache_directory()))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for index, name in enumerate(("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")):
        monkeypatch.setenv(f"AWS_{name}", keys[index] if keys else "")


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_kubeconfig(monkeypatch, cluster, address, path, *options):
    """On loopback there is no balancer, so one host's address stands for its name."""
    monkeypatch.setattr(access, "balancer_name", lambda account, names: address)
    run(kubeconfig, "alpha", "-f", cluster.fleet_file, "-o", path, *options)
    return path
