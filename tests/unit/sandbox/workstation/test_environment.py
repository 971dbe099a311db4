import sys
from pathlib import Path

from sandbox.state import State
from sandbox.workstation.environment import host_environment, operator_environment

CALLERS = {
    "AWS_PROFILE": "production",
    "AWS_SESSION_TOKEN": "real",
    "AWS_ENDPOINT_URL_S3": "https://real.example",
    "PULUMI_ACCESS_TOKEN": "real",
    "KUBECONFIG": "/home/me/.kube/config",
    "HTTPS_PROXY": "http://proxy.example",
    "no_proxy": "localhost",
    "EDITOR": "vi",
    "TERM": "xterm",
    "PATH": "/usr/bin",
}


def test_the_operator_keeps_nothing_that_leads_to_a_real_account():
    settings = {"KUBECONFIG": "/state/kube/config"}
    assert operator_environment(CALLERS, settings, State(Path("/state"))) == {
        "EDITOR": "vi",
        "TERM": "xterm",
        "KUBECONFIG": "/state/kube/config",
        "PATH": f"/state/bin:{sys.prefix}/bin:/usr/bin",
    }


def test_a_host_gets_only_the_terminal_from_the_caller_and_no_credentials():
    environment = host_environment(CALLERS, "http://cloud")
    assert dict(environment.items() & CALLERS.items()) == {"TERM": "xterm"}
    assert {name: value for name, value in environment.items() if "AWS" in name} == {
        "AWS_ENDPOINT_URL": "http://cloud",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://198.18.0.2",
    }
