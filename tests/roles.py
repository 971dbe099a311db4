"""Roles in the emulated account, and clients that call as them."""

import functools
import json

import boto3
from botocore.config import Config

from sandbox.cloud.clients import OPERATOR, OPERATOR_SECRET, SUPERVISOR

EC2 = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}


def document(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements)})


@functools.cache
def _session():
    """One for all, since each would load the services' models anew."""
    return boto3.Session(region_name="us-east-1")


def clients(environment, key=OPERATOR, secret=OPERATOR_SECRET, token=None, **config):
    return functools.cache(
        functools.partial(
            _session().client,
            endpoint_url=environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            aws_session_token=token,
            config=Config(retries={"total_max_attempts": 1}, proxies={}, **config),
        )
    )


def in_session(environment, assumed):
    keys = assumed["Credentials"]
    return clients(environment, keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])


def as_host(environment, role, statements):
    """Makes the role, and gives the clients of an instance that has it."""
    iam = clients(environment)("iam")
    arn = iam.create_role(RoleName=role, AssumeRolePolicyDocument=document(EC2))["Role"]["Arn"]
    iam.put_role_policy(RoleName=role, PolicyName="host", PolicyDocument=document(*statements))
    sts = clients(environment, SUPERVISOR)("sts")
    return in_session(environment, sts.assume_role(RoleArn=arn, RoleSessionName="i-1"))
