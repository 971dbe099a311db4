import pytest

from infra.plan.cluster import plan_cluster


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
        ("root_disk_gib: 8", "write 20 to 16384"),
        ("capacity_reservation: mine", "is not a capacity reservation's id"),
        ("spot: true, capacity_reservation: cr-0123456789abcdef0", "keep one"),
        ("efa_interfaces: true", "write 0 to 32"),
        ("preload: ['busybox:1.37.0']", "give its registry"),
        ("preload: ['--user=a.b/c:1']", "give its registry"),
        ("preload: [docker.io/library/busybox]", "its tag or digest"),
        ("mounts: {/etc: fs-01234567}", "is not a directory under /mnt"),
        ("mounts: {/mnt/../etc: fs-01234567}", "is not a directory under /mnt"),
        ("mounts: {/mnt/data: 's3://bucket'}", "is not a filesystem"),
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
