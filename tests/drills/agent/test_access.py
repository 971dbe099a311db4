"""Signing in through the real load balancer, and the operator's channel."""

import json

import pytest

from tests.waiting import eventually

ANYONE = {"Effect": "Allow", "Principal": {"AWS": "123456789012"}, "Action": "sts:AssumeRole"}

# What docs/security.md says that `kubeconfig` needs.
SIGNING_IN = [
    {"Effect": "Allow", "Action": "elasticloadbalancing:DescribeLoadBalancers", "Resource": "*"},
    {
        "Effect": "Allow",
        "Action": "s3:GetObject",
        "Resource": "arn:aws:s3:::*/trust/kubernetes-ca.crt",
    },
]


def session_of(demo, role, statements=SIGNING_IN):
    """The start of a command that runs as a new role, with a kubeconfig and cache of its own."""
    trust = json.dumps({"Version": "2012-10-17", "Statement": [ANYONE]})
    made = demo.aws(
        "iam", "create_role", RoleName=role, Path="/teams/", AssumeRolePolicyDocument=trust
    )
    if statements:
        policy = json.dumps({"Version": "2012-10-17", "Statement": statements})
        demo.aws("iam", "put_role_policy", RoleName=role, PolicyName="own", PolicyDocument=policy)
    keys = demo.aws("sts", "assume_role", RoleArn=made["Role"]["Arn"], RoleSessionName="ada")
    return (
        "env",
        "AWS_ACCESS_KEY_ID={AccessKeyId}".format(**keys["Credentials"]),
        "AWS_SECRET_ACCESS_KEY={SecretAccessKey}".format(**keys["Credentials"]),
        "AWS_SESSION_TOKEN={SessionToken}".format(**keys["Credentials"]),
        f"KUBECONFIG={demo.directory / role}.kubeconfig",
        f"XDG_CACHE_HOME={demo.directory / role}",
    )


@pytest.fixture
def researcher(demo):
    """Mapped on beta and then removed. Each edit counts within a minute, and replaces no host."""
    access = {"arn:aws:iam::123456789012:role/teams/Researcher": ["researchers", "vision"]}
    hosts, researcher = demo.settled("beta"), session_of(demo, "Researcher")
    sign_in = (*researcher, "kubespoke", "kubeconfig", "beta")
    with demo.rolled("beta", {"clusters.beta.access": access}):
        eventually(lambda: demo.operator(*sign_in), seconds=60, interval=1)
        yield researcher
    ask = (*researcher, "kubectl", "--context=beta", "get", "--raw", "/version")
    eventually(lambda: "has left" in demo.operator(*ask, succeeds=False), seconds=60, interval=1)
    assert demo.settled("beta") == hosts


@pytest.mark.slow
def test_a_mapped_role_gets_exactly_its_groups_and_cannot_command_an_agent(demo, researcher):
    stranger = session_of(demo, "Stranger")
    kubectl = (*researcher, "kubectl", "--context=beta")
    who = json.loads(demo.operator(*kubectl, "auth", "whoami", "-o=json"))["status"]["userInfo"]
    assert who["username"] == "aws:123456789012:Researcher/ada"
    assert sorted(who["groups"]) == ["researchers", "system:authenticated", "vision"]
    assert "Forbidden" in demo.operator(*kubectl, "get", "secrets", succeeds=False)

    for caller, cluster in ((stranger, "beta"), (researcher, "alpha")):
        refusal = demo.operator(*caller, "kubespoke", "kubeconfig", cluster, succeeds=False)
        assert "is not mapped to any group" in refusal

    [cached] = (demo.directory / "Researcher").rglob("credentials/*.json")
    credential = json.loads(cached.read_text())["credential"]
    (pair := demo.directory / "researcher.pem").write_text(
        credential["certificate"] + credential["key"]
    )
    [api] = demo.hosts(cluster="beta", role="api")

    def ask(url):
        demo.operator("python", "-c", ASK, pair, url, succeeds=None)
        return demo.exit_code == 0

    server = demo.kubectl("beta", "config", "view", "--minify", "-o=jsonpath={..server}")
    assert ask(f"{server}/api")
    assert demo.reached(None, [(api["address"], 9440)])
    assert not ask(f"https://{api['address']}:9440/v1/logs")


ASK = """
import ssl, sys, urllib.request
tls = ssl._create_unverified_context(certfile=sys.argv[1])
try:
    urllib.request.urlopen(sys.argv[2], context=tls, timeout=20)
except urllib.error.HTTPError:
    pass  # the handshake succeeded
except OSError:
    sys.exit(1)
"""


@pytest.mark.parametrize(
    ("role", "unit"),
    [("api", "kube-apiserver"), pytest.param("etcd", "etcd", marks=pytest.mark.slow)],
)
def test_an_operator_reads_a_hosts_logs_with_the_api_down(demo, role, unit):
    [api], [host] = demo.hosts(cluster="beta", role="api"), demo.hosts(cluster="beta", role=role)
    demo.on(api["id"], "systemctl", "stop", "kube-apiserver")
    try:
        report = json.loads(demo.operator("kubespoke", "logs", host["id"], "-u", unit, "--json"))
    finally:
        demo.on(api["id"], "systemctl", "start", "kube-apiserver")
    states = {each["name"].removesuffix(".service"): each["state"] for each in report["units"]}
    assert states[unit] == ("inactive" if role == "api" else "active")
    assert unit in {entry["source"].removesuffix(".service") for entry in report["journal"]}
    demo.wait_until_serving("beta")
    demo.settled("beta")
