"""The add-ons, deployed by the real engine to a real API server. One file, so that one boots."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace
from http.client import HTTPSConnection
from types import SimpleNamespace

import pytest

from control_plane.api.flags import controller_manager_flags
from infra.plan.manifests import binding, cluster_role, group, manifest, rule, service_account
from kubespoke.operations.clients.kubernetes import api_through
from kubespoke.operations.smoke import objects as smoke_objects
from kubespoke.operations.smoke import smoke_test
from sandbox.plugins.kubernetes.kubeconfig import log_in
from spokes.addons import daemonsets, device_plugins
from tests.built import NEWEST
from tests.component.addons import access_to, apply_all, objects_of, settings_for
from tests.drills.loopback.stack import Stack
from tests.fleets import edited, plan_of
from tests.waiting import eventually

KEYS = {
    "clusters.alpha.access": {"arn:aws:iam::123456789012:role/R": ["researchers", "vision"]},
    "clusters.alpha.groups": {"vision": {"role": "admin", "namespaces": ["vision"]}},
    "clusters.alpha.pools.work.mounts": {"/mnt/data": "nfs.example.com:/data"},
    "clusters.alpha.pools.work.instance_type": "p5.48xlarge",
    "clusters.alpha.pools.work.image": "ami-0fedcba9876543210",
    "clusters.alpha.guard_rails": {
        "legacy_endpoints": False,
        "exempt_daemonsets": {"default/exempt": "reader", "kube-system/exempt": "reader"},
        "system_namespaces": ["vision"],
    },
}
TOKEN = {"type": "kubernetes.io/service-account-token"}
OF_READER = {"kubernetes.io/service-account.name": "reader"}


class Caller:
    def __init__(self, cluster, machine, *identity, token=None):
        self.address, self.token = machine.host.address, token
        self.tls = (
            cluster.tls(signer=None)
            if token
            else log_in(settings_for(cluster, machine, *identity)).tls
        )

    def send(self, connection, path, body=None, method=None):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if method == "PATCH":
            headers["Content-Type"] = "application/strategic-merge-patch+json"
        method = method or ("POST" if body else "GET")
        connection.request(method, path, body and json.dumps(body), headers)

    def connect(self):
        connection = HTTPSConnection(self.address, 6443, context=self.tls, timeout=60)
        connection.connect()
        return closing(connection)

    def __call__(self, *request):
        with self.connect() as connection:
            self.send(connection, *request)
            response = connection.getresponse()
            body = json.loads(response.read())
        return SimpleNamespace(status=response.status, headers=response.headers, body=body)

    def tries(self, wanted, namespace="default"):
        """The refusal, or "" if it would be created."""
        root = "/api" if wanted["apiVersion"] == "v1" else "/apis"
        path = f"{root}/{wanted['apiVersion']}/namespaces/{namespace}/{wanted['kind'].lower()}s"
        answer = self(f"{path}?dryRun=All", wanted)
        assert answer.status in (201, 403), answer.body
        return answer.body.get("message", "")


@pytest.fixture(scope="module")
def plane(new_cluster, tmp_path_factory):
    cluster = new_cluster(etcd_members=1, kubernetes=NEWEST)
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    directory = tmp_path_factory.mktemp("project")
    fleet = edited(directory, KEYS, cluster.fleet_file)
    plan, machine = plan_of("alpha", fleet), cluster.machine("api")
    machine.boot_api()
    controllers = controller_manager_flags(plan)["controllers"]
    machine.start("kube-controller-manager", f"--controllers={controllers}")
    stack = Stack(directory, fleet, f"https://{machine.host.address}:6443")
    stack.up()

    objects = objects_of(cluster, machine)
    for each in (
        manifest("v1", "ServiceAccount", "reader", "default"),
        manifest("v1", "ServiceAccount", "reader", "kube-system"),
        manifest("v1", "Secret", "key", "default", annotations=OF_READER, **TOKEN),
        manifest("v1", "Secret", "password", "default"),
        binding("reader", "view", [service_account("default", "reader")]),
    ):
        objects.apply(each, force=True)

    def caller(*identity, token=None):
        return Caller(cluster, machine, *identity, token=token)

    admin = caller()
    eventually(lambda: admin.tries(daemonset(WAYS["secret volume"])))
    eventually(lambda: "hostNetwork" in admin.tries(pod({"hostNetwork": True})))
    eventually(lambda: not admin.tries(pod({})))
    return SimpleNamespace(
        cluster=cluster, machine=machine, plan=plan, stack=stack, caller=caller, admin=admin
    )


def pod_spec(spec):
    """The key `container` is merged into the only container."""
    container = {"name": "main", "image": "busybox", **spec.get("container", {})}
    return {"containers": [container], **{k: v for k, v in spec.items() if k != "container"}}


def pod(spec):
    return manifest("v1", "Pod", "trial", spec=pod_spec(spec))


def workload(kind, spec, name="trial"):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(spec)}
    body = {"selector": {"matchLabels": labels}, "template": template}
    return manifest("apps/v1", kind, name, spec=body)


def daemonset(spec, name="trial"):
    return workload("DaemonSet", {"automountServiceAccountToken": False} | spec, name)


def volume(**source):
    return {"volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "given", **source}]}


def projected(**source):
    return volume(projected={"sources": [{"configMap": {"name": "settings"}}, source]})


def for_audience(audience):
    return projected(serviceAccountToken={"path": "token", "audience": audience})


def token_of(plane, namespace="default", **spec):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/reader/token"
    return plane.admin(path, {"spec": spec}).body["status"]["token"]


FROM_KEY = {"env": [{"name": "T", "valueFrom": {"secretKeyRef": {"name": "key", "key": "token"}}}]}
WAYS = {
    "automount by default": {"automountServiceAccountToken": None},
    "automount": {"automountServiceAccountToken": True},
    "projected token": projected(serviceAccountToken={"path": "token"}),
    "projected token for the API": for_audience("https://kubernetes.default.svc.cluster.local"),
    "secret volume": volume(secret={"secretName": "key"}),
    "projected secret": projected(secret={"name": "key"}),
    "variable": {"container": FROM_KEY},
    "variables": {"container": {"envFrom": [{"secretRef": {"name": "key"}}]}},
    "init container": {"initContainers": [{"name": "init", "image": "busybox", **FROM_KEY}]},
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_a_credential_is_refused_unless_the_daemonset_is_exempt(plane, way):
    spec = WAYS[way] | {"serviceAccountName": "reader"}
    refusal = plane.admin.tries(daemonset(spec))
    assert "DaemonSet default/trial would get an API credential" in refusal
    assert "add `default/trial: reader` to guard_rails.exempt_daemonsets" in refusal
    assert plane.admin.tries(daemonset(spec, "exempt")) == ""


def test_an_exemption_holds_only_for_its_namespace_and_service_account(plane):
    assert "`default/exempt: default`" in plane.admin.tries(daemonset(WAYS["automount"], "exempt"))
    elsewhere = daemonset(WAYS["automount"] | {"serviceAccountName": "reader"}, "exempt")
    assert "`vision/exempt: reader`" in plane.admin.tries(elsewhere, "vision")


def test_other_secrets_and_other_workloads_are_admitted(plane):
    assert plane.admin.tries(daemonset(volume(secret={"secretName": "password"}))) == ""
    assert plane.admin.tries(workload("Deployment", WAYS["secret volume"])) == ""


@pytest.mark.parametrize("audience", daemonsets.HARMLESS_AUDIENCES)
def test_a_token_that_a_daemonset_may_have_does_not_open_the_api(plane, audience):
    assert plane.admin.tries(daemonset(for_audience(audience))) == ""
    assert plane.caller(token=token_of(plane, audiences=[audience]))("/api").status == 401
    assert plane.caller(token=token_of(plane))("/api").status == 200


def test_a_daemonset_gets_no_credential_later(plane):
    path = "/apis/apps/v1/namespaces/default/daemonsets"
    waiting = daemonset(volume(secret={"secretName": "later"}), "waiting")
    assert plane.admin(path, waiting).status == 201

    def secret(name, **kind):
        return manifest("v1", "Secret", name, annotations=OF_READER, **kind)

    refusal = eventually(lambda: plane.admin.tries(secret("later", **TOKEN)))
    assert "default/waiting would get an API credential from the token Secret later" in refusal
    assert plane.admin.tries(secret("later")) == plane.admin.tries(secret("other", **TOKEN)) == ""
    edit = {"spec": {"template": {"spec": WAYS["automount"]}}}
    assert plane.admin(f"{path}/waiting", edit, "PATCH").status == 403


def secured(**context):
    return {"container": {"securityContext": context}}


PRIVILEGED = {"name": "more", "image": "busybox", "securityContext": {"privileged": True}}
INTO_THE_NODE = [
    ("hostNetwork", {"hostNetwork": True}),
    ("hostPID", {"hostPID": True}),
    ("hostIPC", {"hostIPC": True}),
    ("hostPort", {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}),
    ("privileged", secured(privileged=True)),
    ("privileged", {"initContainers": [PRIVILEGED]}),
    ("an added capability", secured(capabilities={"add": ["SYS_ADMIN"]})),
    ("an added capability", secured(capabilities={"add": ["ALL"]})),
    ("hostPath", volume(hostPath={"path": "/etc/kubespoke"})),
    ("hostPath", volume(hostPath={"path": "/mnt/data/link"})),
    ("the runtime class", {"runtimeClassName": "kubespoke-nvidia"}),
]


@pytest.mark.parametrize(("what", "spec"), INTO_THE_NODE)
def test_only_system_namespaces_reach_into_the_node(plane, what, spec):
    for wanted in (pod(spec), workload("StatefulSet", spec)):
        assert f"to the pod: {what}" in plane.admin.tries(wanted)
        assert plane.admin.tries(wanted, "kube-system") == plane.admin.tries(wanted, "vision") == ""


def test_a_refusal_names_every_violation(plane):
    spec = {"hostPID": True, **secured(privileged=True), **volume(hostPath={"path": "/"})}
    assert "hostPID; privileged; hostPath (" in plane.admin.tries(pod(spec))
    refusal = plane.admin.tries(daemonset(WAYS["automount"] | WAYS["projected token"]))
    assert ("its service account (" in refusal, "a projected volume (" in refusal) == (True, True)


def test_only_an_administrator_opens_a_namespace_to_privileged_pods(plane):
    may = cluster_role("namespaces", rule("", ["namespaces", "namespaces/status"], ["*"]))
    given = binding("namespaces", "namespaces", [group("robots")])
    apply_all(plane.cluster, plane.machine, [may, given, manifest("v1", "Namespace", "edge")])
    robot, path = plane.caller("robot", ["robots"]), "/api/v1/namespaces/edge"
    labels = {"pod-security.kubernetes.io/enforce": "privileged"}
    eventually(lambda: robot(path, {"metadata": {"labels": {"a": "b"}}}, "PATCH").status == 200)
    for refused in (
        robot(path, {"metadata": {"labels": labels}}, "PATCH"),
        robot(f"{path}/status", {"metadata": {"labels": labels}}, "PATCH"),
        robot("/api/v1/namespaces", manifest("v1", "Namespace", "mine", labels=labels)),
    ):
        assert "ask an administrator" in refused.body["message"]
    wanted = workload("Deployment", {"hostNetwork": True})
    assert plane.admin.tries(wanted, "edge")
    assert plane.admin(path, {"metadata": {"labels": labels}}, "PATCH").status == 200
    eventually(lambda: plane.admin.tries(wanted, "edge") == "")
    assert robot(path, {"metadata": {"labels": {"a": "c"}}}, "PATCH").status == 200


def test_a_network_policy_that_nothing_would_enforce_is_refused(plane):
    policy = manifest("networking.k8s.io/v1", "NetworkPolicy", "deny", spec={"podSelector": {}})
    answer = plane.admin("/apis/networking.k8s.io/v1/namespaces/default/networkpolicies", policy)
    assert "`network_policy: true`" in answer.body["message"]


def test_a_pod_may_mount_its_pools_filesystem(plane):
    assert plane.admin.tries(pod(volume(hostPath={"path": "/mnt/data"}))) == ""


def test_the_device_plugins_pass_our_own_guard_rails(plane):
    nvidia, efa = device_plugins.objects(plane.plan)
    for plugin in (nvidia, efa):
        plugin["metadata"]["name"] = "copy"
        assert plane.admin.tries(plugin, "kube-system") == ""


def test_without_the_legacy_controllers_a_service_has_only_slices(plane):
    slices = "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices"
    eventually(lambda: plane.admin(slices).body["items"])
    assert plane.admin("/api/v1/namespaces/kube-system/endpoints").body["items"] == []


def smoke(plane, plan):
    with api_through(access_to(plane.cluster, plane.machine)) as client:
        report = smoke_test(client, plan, seconds=0)
    for kind in ("pods", "services"):
        assert plane.admin(f"/api/v1/namespaces/kubespoke-smoke/{kind}").body["items"] == []
    return report


def test_the_smoke_test_fails_where_no_pod_runs_and_leaves_nothing(plane):
    eventually(lambda: not plane.admin.tries(pod({}), "kubespoke-smoke"))
    report = smoke(plane, plane.plan)
    assert not report.ok
    assert [each.verdict for each in report.checks] == ["passed", "passed", "failed", "passed"]
    assert report.checks[2].detail.endswith("the scheduler has not taken it up")


def test_the_smoke_test_asks_no_pod_of_pools_that_may_be_empty(plane):
    report = smoke(plane, replace(plane.plan, pools=()))
    assert report.ok
    assert report.checks[2][:2] == ("pod", "skipped")


def test_the_smoke_test_removes_what_a_killed_one_left(plane, monkeypatch):
    plane.admin("/api/v1/namespaces/kubespoke-smoke/services", smoke_objects.service("killed"))
    monkeypatch.setattr(smoke_objects, "LONGEST_RUN_SECONDS", 0)
    monkeypatch.setattr(smoke_objects, "intruder", lambda *_: pod({}))
    assert "is admitted; run `pulumi up" in smoke(plane, plane.plan).checks[1].detail


def test_jobs_and_debug_containers_are_held_to_the_same(plane):
    job = {"template": {"spec": pod_spec({"hostNetwork": True, "restartPolicy": "Never"})}}
    cron = {"schedule": "@daily", "jobTemplate": {"spec": job}}
    assert "hostNetwork" in plane.admin.tries(manifest("batch/v1", "Job", "trial", spec=job))
    assert "hostNetwork" in plane.admin.tries(manifest("batch/v1", "CronJob", "trial", spec=cron))

    path = "/api/v1/namespaces/default/pods"
    training = pod(secured(capabilities={"add": ["IPC_LOCK"]})) | {"metadata": {"name": "training"}}
    made = plane.admin(path, training).body["spec"]
    assert (made["priorityClassName"], made["preemptionPolicy"]) == ("normal", "Never")
    debug = {"spec": {"ephemeralContainers": [PRIVILEGED]}}
    refusal = plane.admin(f"{path}/training/ephemeralcontainers", debug, "PATCH").body["message"]
    assert "to the pod: privileged" in refusal


def level_of(plane, caller, path):
    uid = caller(path).headers["X-Kubernetes-PF-PriorityLevel-UID"]
    levels = plane.admin("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")
    [name] = [i["metadata"]["name"] for i in levels.body["items"] if i["metadata"]["uid"] == uid]
    return name


def lease(namespace, name):
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"


def test_heartbeats_leaders_and_exempted_daemonsets_each_have_their_level(plane):
    node = plane.caller("system:node:i-1", ["system:nodes"])
    scheduler = plane.caller("system:kube-scheduler", [])
    exempted = plane.caller(token=token_of(plane, "kube-system"))
    assert level_of(plane, node, lease("kube-node-lease", "i-1")) == "kubespoke-heartbeats"
    assert level_of(plane, scheduler, lease("kube-system", "kube-scheduler")) == "kubespoke-leaders"
    for path in ("/api", "/api/v1/nodes", lease("kube-system", "mine")):
        assert level_of(plane, exempted, path) == "kubespoke-daemonsets"


def test_a_burst_from_an_exempted_account_gets_429s_while_heartbeats_pass(plane):
    exempted = plane.caller(token=token_of(plane))
    node = plane.caller("system:node:i-1", ["system:nodes"])
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    with ExitStack() as stack:
        # A request holds its seat until its body has come, however quick the server is.
        burst = [stack.enter_context(exempted.connect()) for _ in range(60)]
        for connection in burst:
            connection.putrequest("POST", path)
            connection.putheader("Authorization", f"Bearer {exempted.token}")
            connection.putheader("Content-Length", "2")
            connection.endheaders()
        metrics = "/debug/api_priority_and_fairness/dump_priority_levels"

        def full():
            rows = plane.cluster.api(plane.machine, metrics)[1].replace(" ", "").splitlines()
            [row] = [row for row in rows if row.startswith("kubespoke-daemonsets")]
            return dict(zip(rows[0].split(","), row.split(","), strict=True))["RejectedRequests"]

        eventually(lambda: full() != "0")
        beat = manifest("coordination.k8s.io/v1", "Lease", "i-1")
        assert node(lease("kube-node-lease", ""), beat).status == 201
        for connection in burst:
            connection.send(b"{}")
        assert {connection.getresponse().status for connection in burst} == {201, 429}


@pytest.mark.parametrize(
    ("who", "verb", "resource", "namespace", "allowed"),
    [
        ("researchers", "create", "pods", "default", True),
        ("researchers", "create", "pods", "vision", False),
        ("researchers", "create", "pods", "kube-system", False),
        ("researchers", "list", "nodes", "", True),
        ("researchers", "list", "pods", "", False),
        ("researchers", "get", "pods", "vision", False),
        ("researchers", "get", "configmaps", "kube-system", False),
        ("researchers", "list", "secrets", "", False),
        ("vision", "create", "pods", "vision", True),
        ("vision", "create", "pods", "default", False),
        ("strangers", "list", "nodes", "", False),
    ],
)
def test_groups_get_what_the_fleet_file_says(plane, who, verb, resource, namespace, allowed):
    asked = {"verb": verb, "resource": resource, "namespace": namespace}
    assert may(plane, "ada", [who], asked) == allowed


def test_the_api_server_may_call_kubelets(plane):
    name = plane.cluster.specs["api"].certificates["kubelet-client"].common_name
    assert may(plane, name, [], {"verb": "create", "resource": "nodes", "subresource": "proxy"})


def may(plane, user, groups, attributes):
    review = {"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}}
    answer = plane.admin("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return answer.body["status"]["allowed"]


def test_the_state_holds_no_credential(plane):
    resources = plane.stack.resources()
    [provider] = [each for each in resources if each["type"] == "pulumi:providers:kubernetes"]
    [user] = json.loads(provider["inputs"]["kubeconfig"])["users"]
    assert user["user"].keys() == {"exec"}
    assert provider["inputs"]["clusterIdentifier"] == plane.cluster.id
    assert "ciphertext" not in json.dumps(resources)


def test_a_second_up_changes_only_what_was_changed_by_hand(plane):
    path = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
    assert plane.admin(path, {"spec": {"replicas": 7}}, "PATCH").status == 200
    output = plane.stack.up("--refresh")
    assert "Resources:\n    ~ 1 updated\n" in output
    assert plane.admin(path).body["spec"]["replicas"] == 2


def test_set_to_warn_a_daemonset_is_admitted_with_the_advice(plane):
    addons = replace(plane.plan.addons, refuse_daemonset_credentials=False)
    apply_all(plane.cluster, plane.machine, daemonsets.objects(addons))
    for way in ("automount", "secret volume"):
        wanted = daemonset(WAYS[way])
        eventually(lambda wanted=wanted: not plane.admin.tries(wanted))
        answer = plane.admin("/apis/apps/v1/namespaces/default/daemonsets?dryRun=All", wanted)
        assert "would get an API credential" in answer.headers["Warning"]


def test_with_the_api_gone_destroy_fails_plainly_and_forgets_nothing(plane):
    """Last, as it ends the server."""
    before = plane.stack.resources()
    plane.machine.stop()
    output = plane.stack.pulumi("destroy", "--yes", "--skip-preview", succeeds=False)
    assert "cluster is unreachable" in output
    assert plane.stack.resources() == before
