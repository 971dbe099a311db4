import pytest

from infra.plan.cluster import plan_cluster

BLOCK, FS = "cr-0123456789abcdef0", "fs-0123456789abcdef0"
EFS, FSX = (f"{FS}.{service}.us-east-1.amazonaws.com" for service in ("efs", "fsx"))


def with_keys(file, keys):
    return file.edit("max: 8}", f"max: 8, {keys}}}")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("labels: {node-role.kubernetes.io/gpu: a}", "not a label that a node may give itself"),
        ("labels: {kubespoke.io/pool: a}", "is a label that kubespoke sets"),
        ("labels: {'a,b': c}", "is not a label's key"),
        ("labels: {a: 'b,c=d'}", "is not a label's value"),
        ("taints: ['gpu=true']", "write KEY=VALUE:EFFECT"),
        ("taints: ['a=1:NoSchedule', 'a:NoSchedule']", "two taints with the same key and effect"),
        ("taints: 'gpu:NoSchedule'", "is not a list"),
        ("spares: 8", "leaves no node of max (8) for jobs"),
        (
            "repair: {conditions: {Ready: reboot}}",
            "is not a Node condition that is true on a fault",
        ),
        ("repair: {conditions: {KernelDeadlock: drain}}", "reboot"),
        ("root_disk_gib: 8", "write 20 to 16384"),
        ("capacity_reservation: mine", "is not a capacity reservation's id"),
        ("spot: true, capacity_reservation: cr-0123456789abcdef0", "keep one"),
        ("efa_interfaces: true", "write 0 to 64"),
        ("preload: ['busybox:1.37.0']", "give its registry"),
        ("preload: ['--user=a.b/c:1']", "give its registry"),
        ("preload: [docker.io/library/busybox]", "its tag or digest"),
        ("mounts: {/etc: fs-01234567}", "is not a directory under /mnt"),
        ("mounts: {/mnt/../etc: fs-01234567}", "is not a directory under /mnt"),
        ("mounts: {/mnt/data: 's3://bucket'}", "is not a filesystem"),
        ("mounts: {/mnt/a: 'fs-01234567.efs.eu-west-1.amazonaws.com:/'}", "is in eu-west-1"),
        ("mounts: {/mnt/a: 'fs-01234567:/ fsap-01234567'}", "names an EFS access point"),
        ("taints: ['gpu=true:NO_SCHEDULE']", 'write "gpu=true:NoSchedule"'),
        ("taints: [{key: gpu, value: a, effect: NO_EXECUTE}]", 'write "gpu=a:NoExecute"'),
        ("efa_interfaces: 1", "has 0 EFA interfaces; remove `efa_interfaces`"),
        ("kubelet: {maxPods: 110}", "kubespoke owns; write the pool's `prefixes`"),
        ("kubelet: {authorization: {mode: AlwaysAllow}}", "kubespoke owns; remove it"),
        ("kubelet: {cpuManagerPolicy: fixed}", "write none or static"),
        ("kubelet: {cpuManagerPolcy: static}", "cpuManagerPolicy"),
        ("security_groups: [nodes]", "write one such as sg-0123456789abcdef0"),
        ("tags: {'aws:team': a}", "AWS reserves"),
        ("tags: {Name: a}", "a tag that kubespoke sets"),
        ("tags: {'kubespoke:role': etcd}", "a tag that kubespoke sets"),
        ("tags: {Team: 'a;b'}", "a character that AWS refuses"),
    ],
)
def test_a_bad_option_is_one_problem_at_its_line(file, keys, said):
    problem = with_keys(file, keys).problem()
    assert problem.startswith("fleet.yaml:14 clusters.alpha.pools.work.")
    assert said in problem


def test_a_mirror_is_an_address_alone(file):
    assert "with no path" in file.default('image_mirror: https://a.example/"]').problem()


def test_labels_are_read_as_typed(file):
    keys = "labels: {Cuda: 12.10, node.kubernetes.io/fast: yes, empty: ''}"
    [pool] = plan_cluster(with_keys(file, keys).load(), "alpha").pools
    typed = {"Cuda": "12.10", "node.kubernetes.io/fast": "yes", "empty": ""}
    assert typed.items() <= pool.labels.items()


@pytest.mark.parametrize(
    ("kind", "gpu"),
    [
        ("p5en.48xlarge", True),
        ("g6e.xlarge", True),
        ("g4ad.xlarge", False),
        ("trn1.2xlarge", False),
    ],
)
def test_only_nvidias_types_make_a_gpu_pool(file, kind, gpu):
    [pool] = plan_cluster(file.edit("m7i.xlarge", kind).load(), "alpha").pools
    assert pool.gpu == gpu


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("p5.48xlarg", "did you mean p5.48xlarge?"),
        ("m7j.xlarg", "is not an EC2 instance type"),
        ("t3.micro, prefixes: 2", "set `prefixes` to at most 1"),
        ("m7i.xlarge, architecture: arm64, image: ami-0aaaaaaa", "write `architecture: amd64`"),
        ("m4.large", "takes no prefixes"),
        ("m8g.xlarge", "give the pool an arm64 `image`"),
        ("p5.48xlarge, efa_interfaces: 33", "set `efa_interfaces` to at most 32"),
        ("p6-b300.48xlarge, efa_interfaces: 17", "set `efa_interfaces` to at most 16"),
        ("p6e-gb200.36xlarge, image: ami-0aaaaaaa", "is sold only in Capacity Blocks"),
        (f"m7i.xlarge, capacity_block: {BLOCK}", "write `capacity_reservation`"),
        (f"p5.48xlarge, capacity_block: {BLOCK}, spot: true", "cannot use a capacity_block"),
        (f"p5.48xlarge, capacity_block: {BLOCK}, min: 1", "outside the Capacity Block's dates"),
        (f"p5.48xlarge, capacity_block: {BLOCK}, placement_group: true", "AWS places itself"),
    ],
)
def test_a_pool_must_suit_its_type(file, written, said):
    file.default("binaries: upstream").edit("min: 2, ", "")
    assert said in file.edit("m7i.xlarge", written).problem()


def test_a_zones_id_is_told_how_to_find_its_name(file):
    problem = file.edit("zone: us-east-1a", "zone: use1-az4").problem()
    assert "describe-availability-zones --zone-ids use1-az4" in problem


@pytest.mark.parametrize(
    ("kind", "architecture", "gpu"),
    [("p7.48xlarge", "amd64", True), ("m10g.large", "arm64", False)],
)
def test_a_type_that_is_newer_than_the_table_is_judged_by_its_name(file, kind, architecture, gpu):
    file.default("binaries: upstream").edit("m7i.xlarge", f"{kind}, image: ami-0aaaaaaa")
    [pool] = plan_cluster(file.load(), "alpha").pools
    assert (pool.facts, pool.architecture, pool.gpu) == (None, architecture, gpu)


@pytest.mark.parametrize(
    ("written", "source", "efs", "lustre"),
    [
        (FS, f"{EFS}:/", [FS], []),
        (f"{FS}:/", f"{EFS}:/", [FS], []),
        (f"{FS}:/home/ada/", f"{EFS}:/home/ada", [FS], []),
        (f"{EFS}:/home", f"{EFS}:/home", [FS], []),
        (f"us-east-1a.{EFS}:/", f"{EFS}:/", [FS], []),
        ("filer.example.com:/fsx/", "filer.example.com:/fsx", [], []),
        ("10.64.3.4:/", "10.64.3.4:/", [], []),
        (f"{FSX}@tcp:/abcdefgh", f"{FSX}@tcp:/abcdefgh", [], [FS]),
        (f"{FSX}@tcp:/abcdefgh/runs/", f"{FSX}@tcp:/abcdefgh/runs", [], [FS]),
    ],
)
def test_a_filesystem_is_read_in_each_of_aws_spellings(file, written, source, efs, lustre):
    fleet = with_keys(file, f"mounts: {{/mnt/a: '{written}'}}").load()
    [pool] = plan_cluster(fleet, "alpha").pools
    assert (pool.mounts["/mnt/a"], [*pool.efs], [*pool.lustre]) == (source, efs, lustre)


def test_kubelet_settings_get_the_types_that_the_kubelet_wants(file):
    keys = "kubelet: {podPidsLimit: 4096, cpuCFSQuota: false, kubeReserved: {cpu: 2}}"
    [pool] = plan_cluster(with_keys(file, keys).load(), "alpha").pools
    assert pool.kubelet == {
        "podPidsLimit": 4096,
        "cpuCFSQuota": False,
        "kubeReserved": {"cpu": "2"},
    }
