"""The injected faults, as each service words them."""

import pytest
from botocore.exceptions import ClientError

from control_plane.policies import allow
from sandbox.account import Account
from sandbox.cloud.iam.hindrance import HinderedError, Hindrance
from tests.roles import as_host

CALLS = {
    "autoscaling": ("describe_auto_scaling_groups", "Throttling", 400, "AccessDenied"),
    "ec2": ("describe_instances", "RequestLimitExceeded", 503, "UnauthorizedOperation"),
    "ecr": ("get_authorization_token", "ThrottlingException", 400, "AccessDeniedException"),
    "elbv2": ("describe_target_groups", "Throttling", 400, "AccessDenied"),
    "s3": ("list_buckets", "SlowDown", 503, "AccessDenied"),
    "secretsmanager": ("list_secrets", "ThrottlingException", 400, "AccessDeniedException"),
    "sns": ("list_topics", "Throttling", 400, "AuthorizationError"),
}


@pytest.fixture
def hinder(environment):
    account = Account(environment["AWS_ENDPOINT_URL"])
    yield account.hinder
    account.hinder(0, 0)


@pytest.fixture
def host(environment, name):
    return as_host(environment, name, [allow("*", ["*"])])


@pytest.mark.parametrize("service", CALLS)
def test_a_host_is_hindered_in_the_services_own_words(aws, host, hinder, refused, service):
    call, throttled, status, denied = CALLS[service]
    hinder(100, 0)
    with pytest.raises(ClientError, match=rf"\({throttled}\)") as caught:
        getattr(host(service), call)()
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == status
    getattr(aws(service), call)()  # the operator is not
    hinder(0, 3600)
    with refused(denied):
        getattr(host(service), call)()
    hinder(0, 0)
    getattr(host(service), call)()


def test_ec2_is_late_to_assume_a_role_but_a_session_can_always_ask_who_it_is(
    environment, name, host, hinder, refused
):
    hinder(0, 3600)
    assert host("sts").get_caller_identity()["Arn"].endswith("/i-1")
    with refused("AccessDenied"):
        as_host(environment, f"{name}-new", [allow("*", ["*"])])


def test_the_delay_runs_for_each_host_and_service_from_its_first_call():
    hindrance = Hindrance(iam_delay=5)
    for instance, service, now in (("i-1", "s3", 0), ("i-1", "ec2", 9), ("i-2", "s3", 9)):
        for late in (0, 4):
            with pytest.raises(HinderedError):
                hindrance.check_role(instance, service, now + late)
        hindrance.check_role(instance, service, now + 5)
