import json

import pytest

from control_plane.monitor.routing import routing
from infra.errors import KubespokeError
from infra.fleet import load_fleet
from tests.fleets import edited, plan_of
from tests.unit.mocks import deploy, statements, user_data

MONITOR = "clusters.alpha.monitor"
PAGER = {"pagerduty_configs": [{"routing_key": {"secret": "alerts/pager"}}]}


@pytest.fixture(scope="module")
def paged(tmp_path_factory):
    section = {"receivers": {"pager": PAGER}, "receiver_ports": [587, 443], "disk_gib": 200}
    return deploy("alpha", edited(tmp_path_factory.mktemp("paged"), {MONITOR: section}))


def allowed(stack, action):
    granted = statements(stack, "alpha-monitor")
    return [arn for each in granted if each["Action"] == action for arn in each["Resource"]]


def test_a_new_spec_replaces_the_host_and_keeps_its_volume_and_address(alpha, paged):
    before, after = (stack.one("ec2.Instance", "alpha-monitor") for stack in (alpha, paged))
    assert user_data(before) != user_data(after)
    assert after["userDataReplaceOnChange"] is after.delete_before_replace is True
    assert (after.protect, after.ignore_changes) == (False, [])
    for kind in ("ebs.Volume", "ec2.NetworkInterface"):
        needed = paged.needed_by(paged.one(kind, "alpha-monitor"))
        assert "ec2.Instance" not in {each.kind for each in needed}
    assert alpha.outputs["prometheus_url"] == "https://10.64.8.8:9090"


def test_an_edit_of_the_monitor_changes_no_other_hosts_spec(alpha, paged):
    before, after = (stack.one("kubespoke.Release")["specs"] for stack in (alpha, paged))
    assert {host for host in before if before[host] != after[host]} == {"monitor"}


def test_it_reads_only_the_secrets_that_its_receivers_name(alpha, paged):
    assert allowed(alpha, "secretsmanager:GetSecretValue") == []
    assert allowed(paged, "secretsmanager:GetSecretValue") == [
        "arn:aws:secretsmanager:us-east-1:012345678901:secret:alerts/pager-??????"
    ]


def test_it_publishes_to_the_topics_that_exist_and_to_no_other(alpha):
    topics = [f"arn:aws:sns:us-east-1:012345678901:{t['name']}" for t in alpha.of("sns.Topic")]
    receivers = routing(plan_of("alpha"), "012345678901")["receivers"]
    assert [each["sns_configs"][0]["topic_arn"] for each in receivers] == topics
    assert allowed(alpha, "sns:Publish") == topics


def test_a_receivers_port_is_opened_outwards(alpha, paged):
    def names(stack):
        return {rule.name for rule in stack.of("vpc.SecurityGroupEgressRule")}

    assert names(paged) - names(alpha) == {"alpha-monitor-to-aws-587"}


def test_alarms_ring_on_silence_and_tell_the_clusters_topic(alpha):
    alarms = {each.name.rpartition("-")[2]: each for each in alpha.of("cloudwatch.MetricAlarm")}
    for alarm in alarms.values():
        assert alarm["treatMissingData"] == "breaching"
        assert alarm["alarmActions"] == alarm["okActions"] == [alpha.outputs["alerts_topic"]]
    heartbeat = alpha.one("sns.Topic", "alpha-monitor-heartbeat")
    assert alarms["MonitorSilent"]["dimensions"] == {"TopicName": heartbeat["name"]}


def test_a_receivers_settings_keep_their_text_and_get_their_types(tmp_path):
    text = '007 "$HOME" {{ .Status }} 🔥'
    settings = {
        "chat_id": -100,
        "send_resolved": False,
        "message": text,
        "bot_token": {"secret": "007"},
    }
    fleet = edited(tmp_path, {f"{MONITOR}.receivers.chat.telegram_configs": [settings]})
    *_, chat = json.loads(json.dumps(routing(plan_of("alpha", fleet), "1")))["receivers"]
    assert chat == {"name": "chat", "telegram_configs": [settings]}


def hook(url):
    return {"receivers": {"a": {"webhook_configs": [{"url": url}]}}}


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"thresholds": {"api_429_percent": "5%"}}, "write 0.01 to 100, with no unit"),
        ({"thresholds": {"heap_percent": 101}}, "is out of range"),
        ({"thresholds": {"heap_percent": "nan"}}, "is not a plain number"),
        ({"thresholds": {"api_5xx_precent": 1}}, "did you mean api_5xx_percent?"),
        ({"instance_type": "m7g.large"}, "use one such as m7i.large"),
        ({"receivers": {"a": {"severity": "critical"}}}, "sends nowhere"),
        ({"receivers": {"a": PAGER | {"severity": "page"}}}, "critical or warning or info"),
        ({"receivers": {"a": {"slack_config": []}}}, "did you mean slack_configs?"),
        ({"receivers": {"a": {"slack_configs": {"channel": "x"}}}}, "is not a list"),
        ({"receivers": {"a": {"slack_configs": ["x"]}}}, "is not a mapping"),
        ({"receivers": {"sns:alerts": PAGER}}, "such as sns-alerts"),
        ({"receivers": {f"r{n}": PAGER for n in range(21)}}, "keep at most 20"),
        (hook(None), "has no value"),
        (hook({"secret": "alerts/*"}), "is not a name"),
        (hook({"secret": "arn:aws:secretsmanager:us-east-1:1:secret:a"}), "not the ARN"),
        (hook({"secret": "a", "key": "b"}), "has keys beside `secret`"),
        (hook({"secret": "kubespoke/demo/alpha/kubernetes-ca"}), "where the keys are"),
    ],
)
def test_a_bad_section_is_refused_with_its_fix(tmp_path, section, message):
    with pytest.raises(KubespokeError) as refusal:
        load_fleet(edited(tmp_path, {MONITOR: section}))
    [line] = [each for each in str(refusal.value).splitlines() if MONITOR in each]
    assert message in line
