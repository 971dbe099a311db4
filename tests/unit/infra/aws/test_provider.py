import json

import pulumi
import pytest

from infra.aws import provider
from infra.errors import BadInputError


@pytest.fixture
def configure(monkeypatch):
    monkeypatch.setattr(provider.LiveAccount, "connect", lambda *arguments: arguments)

    def configure(settings):
        monkeypatch.setenv("PULUMI_CONFIG", json.dumps(settings))
        pulumi.runtime.set_all_config({})

    return configure


def test_the_seam_signs_in_with_the_providers_profile(configure):
    configure({"aws:profile": "research", "aws:region": "us-east-1"})
    assert provider.connect("us-east-1") == ("us-east-1", "research")


@pytest.mark.parametrize("key", ["aws:assumeRoles", "aws:region"])
def test_a_setting_that_would_be_ignored_is_refused(configure, key):
    configure({key: "eu-west-1"})
    with pytest.raises(BadInputError, match=f"pulumi config rm {key}"):
        provider.connect("us-east-1")
