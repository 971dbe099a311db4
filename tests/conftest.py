"""Keeps every test away from real accounts, metadata services and the user's own settings."""

import gc
import os

import boto3
import pytest

for name in list(os.environ):
    if name.startswith(("AWS_", "PULUMI_")) or name in (
        "KUBECONFIG",
        "KUBESPOKE_FLEET",
        "KUBESPOKE_ACCOUNT",
    ):
        del os.environ[name]

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="made-up",
    AWS_SECRET_ACCESS_KEY="made-up",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
)

# The SDKs load millions of objects, which each full collection would walk.
gc.set_threshold(50_000, 20, 100)


@pytest.fixture(autouse=True)
def _own_default_session():
    """`boto3.client` would keep the credentials of the first test that called it."""
    boto3.DEFAULT_SESSION = None
    yield
    boto3.DEFAULT_SESSION = None
