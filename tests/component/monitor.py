"""A monitor on loopback: the real spec, agent and programs, and a webhook to receive its alerts."""

import contextlib
import json
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from agent.boot.install import install
from agent.monitor.alertmanager import configure_alertmanager
from agent.monitor.setup import TEMPLATES, install_without_issuer, without_templates
from control_plane.daemons import host_statements
from control_plane.monitor.host import monitor_statements
from control_plane.monitor.routing import topic_name, typed_credentials
from control_plane.policies import Policies
from control_plane.specs import render_specs
from infra.fleet.monitor import Monitor
from infra.plan.company import CompanyRules
from infra.plan.monitor import Windows
from infra.plan.roles import MONITOR
from infra.protocol.monitor import MOUNT
from tests.component.instances import as_instance
from tests.component.people import assume

HASTY = Windows(
    scrape=3,
    slow_scrape=3,
    certificate_scrape=3,
    rate=12,
    brief=2,
    sustained=4,
    grouping=0,
    regrouping=1,
)


def new_monitor(cluster, **section):
    """Installed as at a boot with no issuer. `section` is the fleet file's `monitor`."""
    cluster.specs["monitor"] = cluster.specs["api"]
    machine = as_instance(cluster, cluster.machine("monitor"), "monitor")
    chosen = Monitor.model_validate(section)
    planned = replace(
        cluster.plan.monitor,
        address=machine.host.address,
        windows=HASTY,
        thresholds=chosen.thresholds,
        receivers=chosen.receivers,
    )
    plan = replace(cluster.plan, monitor=planned)
    specs, objects = render_specs(plan, cluster.account.id)
    spec = specs["monitor"]
    objects = {key: objects[key] for key in (spec.key, *spec.agent, *spec.programs.values())}
    cluster.account.store_credentials(plan.names, typed_credentials(plan), CompanyRules())
    machine.keys = _keys_of_role(cluster, plan, spec, machine.host.instance_id)
    cluster.prepare([without_templates(replace(machine.host, spec=spec)).spec], objects)

    def on_its_disk(unit):
        data = str(machine.host.path(MOUNT))
        return replace(unit, flags={k: v.replace(MOUNT, data) for k, v in unit.flags.items()})

    files = {path: machine.localize(text) for path, text in spec.files.items()}
    units = {name: on_its_disk(unit) for name, unit in spec.units.items()}
    machine.host = replace(machine.host, spec=replace(spec, files=files, units=units))
    with _signed_in(machine):
        install_without_issuer(machine.host)
    return machine


def _keys_of_role(cluster, plan, spec, instance):
    """The role has the policy that the stack gives it, which the emulator enforces."""
    account, role = cluster.account, plan.names.role("monitor")
    keys = assume(account, role, instance)
    policies = Policies(names=plan.names, account=account.id, partition=account.partition)
    statements = host_statements(plan, policies, MONITOR, spec) + monitor_statements(plan, policies)
    policy = {"Version": "2012-10-17", "Statement": statements}
    account.session.client("iam").put_role_policy(
        RoleName=role, PolicyName="host", PolicyDocument=json.dumps(policy)
    )
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    return dict(zip(names, keys, strict=False))


def _signed_in(machine):
    return mock.patch.dict(os.environ, machine.keys)


def certify(machine, issuer):
    references = replace(machine.host.references, balancer=issuer.host.address)
    with _signed_in(machine):
        install(without_templates(replace(machine.host, references=references)))


def start_monitor(machine):
    """Gives the receivers that were left out."""
    with _signed_in(machine):
        left_out = configure_alertmanager(machine.host).left_out
    # No flag moves the templates, and a test may not write to /usr. So its copy of the program
    # gets a relative path of the same length.
    program = machine.host.path("/usr/local/bin/prometheus-alertmanager")
    relative = TEMPLATES[1:].replace("/", "//", 1)
    program.write_bytes(program.read_bytes().replace(TEMPLATES.encode(), relative.encode()))
    with _signed_in(machine), contextlib.chdir(machine.host.root):
        for unit in ("alertmanager", "blackbox-exporter", "prometheus"):
            machine.start(unit)
    return left_out


def subscribe(cluster, purpose):
    """A function that gives all that the topic has had so far."""
    sns, sqs = map(cluster.account.session.client, ("sns", "sqs"))
    name = topic_name(cluster.plan.names, purpose)
    topic, queue = sns.create_topic(Name=name)["TopicArn"], sqs.create_queue(QueueName=name)
    arn = topic.replace(":sns:", ":sqs:")
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)
    seen = []

    def messages():
        answer = sqs.receive_message(QueueUrl=queue["QueueUrl"], MaxNumberOfMessages=10)
        seen.extend(json.loads(each["Body"]) for each in answer.get("Messages", ()))
        return seen

    return messages


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.2", 0), _Receiving)
        self.received = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def url(self, path):
        return f"http://127.0.0.2:{self.server_port}{path}"

    def heard(self, path):
        """Each message's alert and status, in order."""
        messages = [message for to, message in self.received if to == path]
        return [(each["commonLabels"]["alertname"], each["status"]) for each in messages]


class _Receiving(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, json.loads(content)))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass
