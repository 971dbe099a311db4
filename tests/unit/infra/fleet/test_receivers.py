"""What `check` takes in a receiver, held against Alertmanager's own amtool."""

import json
import platform
import re
import subprocess

import pytest

from agent.monitor.alertmanager import _as_yaml
from infra.errors import KubespokeError
from infra.fleet import load_fleet
from infra.fleet.kinds import Block, ListOf, MapOf, read_block
from infra.fleet.monitor import Receiver
from infra.fleet.receivers.integrations import INTEGRATIONS
from infra.fleet.receivers.templates import STOCK_TEMPLATES, template
from infra.release.catalog import monitor_binaries
from infra.release.downloads import unpack
from tests.fleets import DEMO, edited

URL = "https://example.com/hunter2"
LEAST = {
    "discord_configs": {"webhook_url": URL},
    "email_configs": {"to": "a@example.com", "from": "b@example.com", "smarthost": "mail:587"},
    "msteamsv2_configs": {"webhook_url": URL},
    "opsgenie_configs": {"api_key": "k"},
    "pagerduty_configs": {"routing_key": "k"},
    "pushover_configs": {"user_key": "u", "token": "t"},
    "slack_configs": {"api_url": URL},
    "telegram_configs": {"bot_token": "t", "chat_id": "-100"},
    "victorops_configs": {"api_key": "k", "routing_key": "r"},
    "webex_configs": {"room_id": "r", "http_config": {"authorization": {"credentials": "t"}}},
    "webhook_configs": {"url": URL},
}
TYPED = ("True", "off", "7", "-7", "30s", "x", "", URL, "a@b", "m:25", "tls12", "team", "html")
TYPED += ("-----BEGIN X", "\x7f\x85\u2028🔥")


@pytest.fixture(scope="module")
def package():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the packaged amtool is built for Linux on x86-64")
    return unpack(next(each for each in monitor_binaries() if each.name == "amtool").package)


def amtool(package, *arguments, stdin=None):
    """Its complaint, if it has one."""
    command = [package / "usr/bin/amtool", *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode else None


def complaint(package, receivers):
    named = [{"name": str(index), **each} for index, each in enumerate(receivers)]
    config = {"route": {"receiver": "0"}, "receivers": named}
    return amtool(package, "check-config", stdin=_as_yaml(config))


def least(block):
    """Enough for any nested block."""
    return {keys.split()[0]: "team" for keys in block.needs} | (
        {"token_url": URL} if "token_url" in block.keys else {}
    )


def variants(kind, base=None):
    """With each key set, left out and set to each sample, at every depth."""
    if isinstance(kind, Block):
        base = base or least(kind)
        yield from ({k: v for k, v in base.items() if k != key} for key in base)
        for key, inner in kind.keys.items():
            for each in variants(inner):
                yield base | {key: each}
                yield {k: v for k, v in base.items() if f"{k}_file" != key} | {key: each}
    elif isinstance(kind, ListOf):
        yield from ([each] for each in variants(kind.item))
    elif isinstance(kind, MapOf):
        yield from ({"Name": each} for each in variants(kind.item))
    else:
        yield from TYPED


@pytest.mark.parametrize("key", LEAST)
def test_alertmanager_takes_whatever_check_takes(package, key):
    taken = {}
    for typed in variants(INTEGRATIONS[key], LEAST[key]):
        try:
            settings = read_block(INTEGRATIONS[key], typed, "", "")
        except ValueError:
            continue
        taken[json.dumps(settings)] = settings
    assert {name for each in taken.values() for name in each} == set(INTEGRATIONS[key].keys)
    assert complaint(package, [{key: [each]} for each in taken.values()]) is None


def test_every_list_of_a_receiver_has_its_settings():
    assert set(Receiver.model_fields) - {"severity"} == set(INTEGRATIONS) == set(LEAST)


@pytest.mark.parametrize("word", ["True", "TRUE", "yes", "On"])
def test_a_switch_may_be_spelt_as_anywhere_else_in_the_file(tmp_path, word):
    file = edited(tmp_path, {"defaults.monitor.receivers.a.webhook_configs": [{"url": URL}]})
    file.write_text(re.sub(r"\{url: ", f"{{send_resolved: {word}, url: ", file.read_text()))
    [hook] = load_fleet(file).clusters["alpha"].monitor.receivers["a"].webhook_configs
    assert hook["send_resolved"] is True


def refusal(tmp_path, key, settings):
    with pytest.raises(KubespokeError) as refused:
        load_fleet(edited(tmp_path, {f"defaults.monitor.receivers.a.{key}": [settings]}, DEMO))
    [line] = str(refused.value).splitlines()
    assert "hunter2" not in line
    return line


def http(**settings):
    return {"http_config": settings}


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("slack", {"chanel": "x"}, "chanel is not a known key here; did you mean channel?"),
        ("slack", {"send_resolved": "maybe"}, "send_resolved: maybe is not a choice"),
        ("slack", {"api_url": "hooks.example.com/hunter2"}, "api_url is not a URL"),
        ("slack", {"api_url": "https://a b/hunter2"}, "api_url is not a URL"),
        ("slack", {"api_url": "https://a:b/hunter2"}, "api_url is not a URL"),
        ("slack", {"api_url": "https://a/hunter2%"}, "api_url is not a URL"),
        ("slack", {"api_url_file": "/a"}, "has both api_url and api_url_file"),
        ("slack", {"fields": [{"title": "t"}]}, "lacks value"),
        ("slack", {"mrkdwn_in": "text"}, "is not a list"),
        ("slack", {"channel": ["a"]}, "is not a single value"),
        ("email", {"smarthost": "mail"}, "is not a host with a port"),
        ("email", {"from": ""}, "is not a mail address"),
        ("email", {"headers": {"subject": "a", "Subject": "b"}}, "has a header twice"),
        ("opsgenie", {"responders": [{"name": "a", "type": "group"}]}, "write team or"),
        ("pagerduty", {"routing_key": ""}, "lacks routing_key or service_key"),
        ("pushover", {"retry": "1d"}, "is not a duration"),
        ("telegram", {"chat_id": "@channel"}, "is not a whole number"),
        ("telegram", {"chat_id": {"secret": "chat"}}, "cannot be a secret"),
        ("victorops", {"custom_fields": {"entity_id": "a"}}, "is set by Alertmanager itself"),
        ("webex", http(follow_redirects=True), "lacks the bot's token"),
        ("webhook", http(authorization="Bearer hunter2"), "authorization is not a mapping"),
        ("webhook", http(authorization={"type": "Basic"}), "use basic_auth"),
        ("webhook", http(bearer_token="t", basic_auth={"username": "u"}), "has both"),
        ("webhook", http(http_headers={"Host": {"values": ["a"]}}), "is set by Alertmanager"),
        ("webhook", http(no_proxy="a"), "has no_proxy and no proxy_url"),
        ("webhook", http(proxy_connect_header={"A": ["b"]}), "and no proxy_url"),
        ("webhook", http(proxy_url=URL, proxy_from_environment=True), "keep one"),
        ("webhook", http(tls_config={"cert_file": "/a"}), "only one of cert and key"),
    ],
)
def test_check_refuses_what_alertmanager_would(package, tmp_path, kind, changes, message):
    key = f"{kind}_configs"
    assert message in refusal(tmp_path, key, LEAST[key] | changes)
    least = read_block(INTEGRATIONS[key], LEAST[key], "", "")
    assert complaint(package, [{key: [least | changes]}])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"timeout": 10}, "is not a duration"),
        (http(tls_config={"ca": "/etc/ca.pem"}), "is not in PEM"),
        (http(tls_config={"min_version": "TLS13", "max_version": "TLS12"}), "lower it"),
        (http(bearer_token="hunter2 "), "bearer_token begins or ends with a space"),
        (http(tls_config={"server_name": "\ud800"}), "surrogate"),
    ],
)
def test_check_refuses_what_would_fail_only_on_the_monitor(tmp_path, changes, message):
    assert message in refusal(tmp_path, "webhook_configs", {"url": URL} | changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{{ template "slack.default.title" . }} {x} }} {{/* a "b */}}{{- "}}" -}}', None),
        ("{{ range $i, $a := .Alerts }}{{ $i }}{{ .Labels.a }}{{ $a.Status }}{{ end }}", None),
        ('{{ if eq .Status "firing" }}a{{ else if not (len .Alerts.Firing) }}b{{ end }}', None),
        ('{{ (index .Alerts 0).Labels.a | toUpper | printf "%s.%v" `{{` }}{{ 1.5 }}', None),
        ('{{ define "a" }}{{ .Values }}{{ end }}{{ template "a" .CommonLabels }}', None),
        ("{{ with .CommonLabels }}{{ .cluster }}{{ $.Status }}{{ end }}", None),
        ("{{ .Status }", "not closed"),
        ('{{ "a }}', "not closed"),
        ("{{ }}", "empty"),
        ("{{ (len .Alerts }}", "brackets"),
        ('{{ template "slack.myorg.text" . }}', "does not come with"),
        ("{{ $labels.instance }}", "uses $labels"),
        ("{{ .Status | humanize }}", "calls humanize"),
        ("{{ if .Status }}{{ .Labels.instance }}{{ end }}", "reads .Labels"),
        ("{{ range .Alerts }}", "add {{ end }}"),
        ("{{ end }}", "outside any block"),
    ],
)
def test_a_template_is_refused_if_alertmanager_cannot_render_it(package, tmp_path, text, message):
    stock = f"--template.glob={package}/usr/share/prometheus/alertmanager/*.tmpl"
    failure = amtool(package, "template", "render", stock, f"--template.text={text}")
    if message:
        assert message in refusal(tmp_path, "slack_configs", {"api_url": URL, "text": text})
        assert "template:" in failure or "template " in failure
    else:
        assert (template(text), failure) == (text, None)


def test_the_stock_templates_are_known_and_pass(package):
    texts = [file.read_text() for file in package.glob("usr/share/prometheus/alertmanager/*.tmpl")]
    assert set(re.findall(r'define "([^"]+)"', "".join(map(template, texts)))) == STOCK_TEMPLATES
