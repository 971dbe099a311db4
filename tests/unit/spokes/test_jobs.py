import asyncio
import contextvars
import json
from dataclasses import replace
from pathlib import Path

import pulumi
import pytest
import yaml
from pulumi.runtime.stack import run_pulumi_func
from typer.testing import CliRunner

import spokes
from infra.errors import BadInputError
from infra.protocol.jobs import variables_of
from kubespoke.cli import app
from spokes.jobs.manifests import render
from spokes.jobs.plan import EFA, JobSpec, plan_job
from tests.fleets import ROOT, edited, plan_of
from tests.unit.mocks import FakeAccount, Stack

TRAINING = ROOT / "examples/training.yaml"
JOB = JobSpec(name="j", image="i", command=["train"], nodes=2, gpus=8)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    edits = {
        "clusters.alpha.pools.gpu.mounts": {"/mnt/shared": "fs-0123456789abcdef0"},
        "clusters.alpha.pools.gpu.taints": ["gpu=h100:NoSchedule"],
    }
    return plan_of("alpha", edited(tmp_path_factory.mktemp("fleet"), edits, TRAINING))


def pod_of(manifests):
    return manifests[-1]["spec"]["template"]["spec"]


def test_a_job_gets_its_pools_taints_and_filesystem(cluster):
    plan = plan_job(cluster.info, JOB)
    pod = pod_of(render(plan))
    assert plan.spec.checkpoint == "/mnt/shared/checkpoints/default/j"
    assert pod["tolerations"][0] == {"key": "gpu", "value": "h100", "effect": "NoSchedule"}
    assert [v["hostPath"]["path"] for v in pod["volumes"] if "hostPath" in v] == ["/mnt/shared"]
    assert pod["automountServiceAccountToken"] is False


def test_a_member_asks_for_its_nodes_efa_devices_cpu_and_memory_unless_told_otherwise(cluster):
    def resources(**named):
        [container] = pod_of(render(plan_job(cluster.info, replace(JOB, resources=named))))[
            "containers"
        ]
        return container["resources"]

    assert resources() == {
        "limits": {"nvidia.com/gpu": "8", EFA: "32", "hugepages-2Mi": "5128Mi"},
        "requests": {"cpu": "144000m", "memory": "1572864Mi"},
    }
    assert resources(memory="1Ti", **{EFA: "0"}) == {
        "limits": {"nvidia.com/gpu": "8", EFA: "0", "memory": "1Ti"},
        "requests": {"cpu": "144000m"},
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"nodes": 501},
            "has at most 500; ask for fewer, .* raise clusters.alpha.pools.gpu.max",
        ),
        ({"nodes": 0}, "1 or more nodes"),
        ({"retries": -1}, "0 to 1000 retries"),
        ({"name": "My Job"}, "is no name for a job"),
        ({"name": "j" * 53}, "up to 52"),
        ({"namespace": "../x"}, "is no name for a namespace"),
        ({"image": ""}, "is no image"),
        ({"command": "train --fast"}, "give its words"),
        ({"command": ["x" * 70_000]}, "over 64 KiB"),
        ({"pool": "tpu"}, "has no pool tpu; choose from"),
        ({"pool": "work"}, r"pool work \(m7i.xlarge\) has no GPUs"),
        ({"pool": "gpu", "gpus": None}, "say how many"),
        ({"checkpoint": "/tmp/c"}, "would be lost with the pods.*under /mnt/shared or as s3://"),
        ({"checkpoint": "/mnt/shared/../c"}, "would be lost"),
        ({"env": {"KUBESPOKE_NODES": "1"}}, "leave KUBESPOKE_ to kubespoke"),
        ({"launcher": "slurm"}, "slurm is no launcher; write mpi or torchrun"),
        ({"secrets": ["a b"]}, "names no Secret"),
        ({"secrets": ["a:/mnt"]}, "already has a volume at /mnt"),
        ({"hang_seconds": 1}, "hang_seconds are 10 to"),
        ({"resources": {"memory": "lots"}}, "memory=lots is no resource"),
    ],
)
def test_a_job_that_could_never_run_is_refused(cluster, changes, message):
    with pytest.raises(BadInputError, match=message):
        plan_job(cluster.info, replace(JOB, **changes))


def test_one_more_filesystem_moves_no_checkpoint(tmp_path):
    def places(*mounts):
        written = json.dumps(dict.fromkeys(mounts, "filer.example.com:/a"))
        text = TRAINING.read_text().replace("max: 500}", f"max: 500, mounts: {written}}}")
        (tmp_path / "fleet.yaml").write_text(text)
        plan = plan_job(plan_of("alpha", tmp_path / "fleet.yaml").info, JOB)
        return variables_of(pod_of(render(plan)))

    first = places("/mnt/z")["KUBESPOKE_CHECKPOINT"]
    assert places("/mnt/z", "/mnt/a")["KUBESPOKE_CHECKPOINT"] == first
    assert first in places("/mnt/a", "/mnt/z")["KUBESPOKE_CHECKPOINT_PLACES"].split()


def test_torchrun_gets_its_variables_and_secrets_and_needs_no_ssh(cluster):
    spec = replace(JOB, launcher="torchrun", secrets=["tokens", "certs:/etc/certs"])
    pod = pod_of(render(plan_job(cluster.info, spec)))
    wanted = {"PET_NNODES": "2", "PET_NPROC_PER_NODE": "8", "PET_MASTER_ADDR": "j-0"}
    assert wanted.items() <= variables_of(pod).items()
    [container] = pod["containers"]
    assert {"secretRef": {"name": "tokens"}} in container["envFrom"]
    assert {"name": "secret-1", "mountPath": "/etc/certs"} in container["volumeMounts"]
    assert "ssh" not in json.dumps(pod)


def test_a_member_has_its_node_to_itself_also_without_its_efa_devices(cluster):
    def affinity(**resources):
        return pod_of(render(plan_job(cluster.info, replace(JOB, resources=resources))))["affinity"]

    assert "podAntiAffinity" in affinity(**{EFA: "0"}).keys() - affinity().keys()


def test_a_job_cannot_count_on_the_spares(tmp_path):
    plan = plan_of("alpha", edited(tmp_path, {"clusters.alpha.pools.gpu.spares": 2}, TRAINING))
    with pytest.raises(BadInputError, match="at most 500, of which 2 are spares"):
        plan_job(plan.info, replace(JOB, nodes=499))


def test_a_cluster_without_gangs_takes_no_jobs():
    with pytest.raises(BadInputError, match="gang_scheduling: true"):
        plan_job(plan_of("alpha").info, JOB)


def test_rendered_yaml_holds_a_researchers_text_as_text_for_kubectl_and_the_kubelet():
    words = ["on", "1_000", "0o7", "~", "a: b", "é\n\t", "two\nlines\n", "--nodes", "$(HOME)"]
    options = ["--image=i", "--nodes=2", "--env=A=$(B)=c", "-f", str(TRAINING)]
    printed = CliRunner().invoke(app, ["job", "render", "alpha", "007", *options, "--", *words])
    documents = list(yaml.safe_load_all(printed.stdout))  # YAML 1.1, as kubectl reads
    spec = JobSpec(name="007", image="i", command=words, nodes=2, secret_env={"A": "$(B)=c"})
    assert documents == render(plan_job(plan_of("alpha", TRAINING).info, spec))
    [container] = pod_of(documents)["containers"]
    assert container["args"] == [*words[:-1], "$$(HOME)"]
    assert documents[0]["stringData"] == {"A": "$(B)=c"}  # the kubelet expands none of a Secret


def test_a_variable_of_the_command_line_is_in_a_secret_and_wins_over_ours():
    options = ["--image=i", "--nodes=2", "--env=OMPI_ALLOW_RUN_AS_ROOT=hunter2", "-f", TRAINING]
    printed = CliRunner().invoke(app, ["job", "render", "alpha", "j", *map(str, options), "train"])
    documents = list(yaml.safe_load_all(printed.stdout))
    [secret] = [each for each in documents if "hunter2" in str(each)]
    assert (secret["kind"], secret["immutable"]) == ("Secret", True)
    [container] = pod_of(documents)["containers"]
    source = {"secretKeyRef": {"name": secret["metadata"]["name"], "key": "OMPI_ALLOW_RUN_AS_ROOT"}}
    named = [each for each in container["env"] if each["name"] == "OMPI_ALLOW_RUN_AS_ROOT"]
    assert named == [{"name": "OMPI_ALLOW_RUN_AS_ROOT", "valueFrom": source}]


def test_a_variables_value_need_not_be_on_the_command_line(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    render_job = ["job", "render", "alpha", "j", "--image=i", "--nodes=2", f"-f{TRAINING}", "train"]
    assert "TOKEN: hunter2" in CliRunner().invoke(app, [*render_job, "--env=TOKEN"]).stdout
    assert "has no value" in str(CliRunner().invoke(app, [*render_job, "--env=UNSET"]).exception)


class Cluster(Stack):
    def new_resource(self, args):
        id_, outputs = super().new_resource(args)
        return id_, outputs | {"metadata": outputs.get("metadata", {}) | {"uid": f"of {args.name}"}}


def deployed(variables=dict, before=None, **changes):
    stack = Cluster(FakeAccount(), {}, before)

    def program():
        provider = pulumi.ProviderResource("kubernetes", "alpha")
        settings = {"image": "i", "command": ["train"], "nodes": 2, "gpus": 8, "env": variables()}
        settings |= changes
        spokes.TrainingJob("j", cluster="alpha", provider=provider, fleet=TRAINING, **settings)

    async def main():
        pulumi.runtime.settings.ROOT.set(None)
        pulumi.runtime.set_mocks(stack, "research", "jobs", False, monitor=stack)
        await run_pulumi_func(program)

    contextvars.copy_context().run(asyncio.run, main())
    return stack


@pytest.mark.parametrize(("changes", "kept"), [({"retries": 9}, True), ({"image": "new"}, False)])
def test_only_its_own_arguments_replace_a_deployed_job(changes, kept):
    stack = deployed(before=deployed(), **changes)
    assert ("data" in stack.one("kubernetes.ConfigMap").ignore_changes) is kept
    assert ("spec.template.spec" in stack.one("kubernetes.StatefulSet").ignore_changes) is kept


def test_a_pulumi_secret_is_in_a_secret_whose_replacement_makes_a_new_run():
    stack = deployed(lambda: {"A": "plain", "TOKEN": pulumi.Output.secret("hunter2")})
    [secret] = [each for each in stack.all if "hunter2" in str(each.inputs)]
    assert secret.kind == "kubernetes.Secret"
    assert pulumi.runtime.rpc.is_rpc_secret(secret["stringData"])
    template = stack.one("kubernetes.StatefulSet")["spec"]["template"]
    assert list(template["metadata"]["annotations"].values()) == [f"of {secret.name}"]


@pytest.mark.parametrize(
    ("changes", "kept"), [({}, True), ({"image": "new"}, False), ({"gpus": 4}, False)]
)
def test_a_job_of_the_first_release_is_replaced_only_by_its_own_arguments(changes, kept):
    def variables():
        return {"A": "$(B)=c", "OMPI_ALLOW_RUN_AS_ROOT": "0"}

    before = deployed(variables)
    members = before.one("kubernetes.StatefulSet").inputs
    members["spec"], _ = json.loads(Path(__file__).with_name("deployed_job.json").read_text())
    del members["metadata"]["annotations"]["kubespoke.io/arguments"]
    after = deployed(variables, before, **changes)
    assert ("data" in after.one("kubernetes.ConfigMap").ignore_changes) is kept
    assert ("spec.template.spec" in after.one("kubernetes.StatefulSet").ignore_changes) is kept


def test_the_component_registers_what_submit_creates_and_leaves_its_size_to_the_controller():
    stack = deployed()
    for wanted in render(plan_job(plan_of("alpha", TRAINING).info, JOB)):
        registered = stack.one(f"kubernetes.{wanted['kind']}")
        registered["metadata"].get("annotations", {}).pop("kubespoke.io/arguments", None)
        assert registered.inputs == wanted
    assert (registered.ignore_changes, registered.delete_before_replace) == (
        ["spec.replicas"],
        True,
    )
    assert len(registered.dependencies) == 2
