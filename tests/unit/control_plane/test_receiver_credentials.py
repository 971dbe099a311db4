"""A credential that is typed into a receiver goes to Secrets Manager, and nowhere else."""

import json

import pytest

from infra.fleet.settings import settings_of
from tests.fleets import edited
from tests.unit.mocks import deploy, statements

RECEIVERS = {
    "chat": {"slack_configs": [{"api_url": "https://chat.example.com:8443/hunter2-a\n"}]},
    "mail": {
        "email_configs": [
            {"to": "a@b", "from": "c@d", "smarthost": "mail:587", "auth_password": "hunter2-b"}
        ]
    },
    "hook": {
        "webhook_configs": [
            {
                "url": "http://127.0.0.1:9/hunter2-c",
                "http_config": {
                    "authorization": {"credentials": "hunter2-d"},
                    "http_headers": {"X-Key": {"values": ["hunter2-e"]}},
                },
            }
        ]
    },
}
EDITS = {
    "defaults.monitor.receivers": {
        "pager": {"pagerduty_configs": [{"routing_key": "hunter2-f"}]},
        "chat": {"slack_configs": [{"api_url": "https://overridden.example.com/hunter2"}]},
    },
    "clusters.alpha.monitor.receivers": RECEIVERS,
}


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    return deploy("alpha", edited(tmp_path_factory.mktemp("typed"), EDITS))


def test_none_is_in_an_input_an_output_or_a_spec(typed):
    [objects] = typed.account.prepared
    specs = [content().decode() for key, content in objects.items() if key.startswith("specs/")]
    assert "hunter2" not in repr([typed.outputs, [each.inputs for each in typed.all], specs])


def test_each_is_stored_where_the_monitor_looks_and_may_read(typed):
    stored = typed.account.credentials
    assert sorted(value[-9:] for value in stored.values()) == [f"hunter2-{x}" for x in "abcdef"]
    spec = json.dumps(typed.one("kubespoke.Release")["specs"]["monitor"])
    assert [name for name in stored if name not in spec] == []
    [reading] = [s for s in statements(typed, "alpha-monitor") if "Secret" in s["Action"]]
    [arn] = reading["Resource"]
    assert arn.endswith(":secret:kubespoke/demo/alpha/receivers/*-??????")
    assert all(name.startswith("kubespoke/demo/alpha/receivers/") for name in stored)


def test_the_ports_of_typed_addresses_are_open(alpha, typed):
    before, after = ({r.name for r in s.of("vpc.SecurityGroupEgressRule")} for s in (alpha, typed))
    assert after - before == {"alpha-monitor-to-aws-587", "alpha-monitor-to-aws-8443"}


def test_the_settings_alone_give_the_same_stack_so_a_rollback_needs_no_credential(typed, tmp_path):
    (copy := tmp_path / "settings.yaml").write_text(typed.outputs["settings"])
    again = deploy("alpha", copy)
    assert {r.urn: r.inputs for r in again.all} == {r.urn: r.inputs for r in typed.all}
    assert again.outputs == typed.outputs


def test_another_value_is_another_secret(tmp_path):
    def settings(key):
        edits = {"defaults.monitor.receivers.a.pagerduty_configs": [{"routing_key": key}]}
        return settings_of(edited(tmp_path, edits).read_text(), "alpha")

    assert settings("one") != settings("two")


def test_a_preview_stores_none(tmp_path):
    assert deploy("alpha", edited(tmp_path, EDITS), preview=True).account.credentials == {}
