import pytest

from infra.plan.instance_types import TABLE, architecture_by_name, look_up, meant_instead
from scripts.instance_types import table


def test_the_table_is_what_its_script_writes():
    written = table().splitlines()
    # The oldest botocore that we allow lacks the newest types, of which the table has only names.
    kept = [row for row in TABLE.read_text().splitlines() if "," in row or row in written]
    assert kept == written, "run scripts/instance_types.py"


def test_a_p5_is_as_aws_describes_it():
    p5 = look_up("p5.48xlarge")
    assert (p5.vcpus, p5.memory_mib, p5.gpus, p5.cards) == (192, 2048 * 1024, 8, 32)
    assert (p5.disks, p5.disk_gb, p5.prefixes) == (8, 3800, 49)


def test_the_guess_for_a_newer_type_would_be_right_for_every_known_one():
    names = (line.partition(",")[0] for line in TABLE.read_text().splitlines()[1:])
    known = filter(None, map(look_up, names))
    assert [
        each.name for each in known if architecture_by_name(each.name) != each.architecture
    ] == []


@pytest.mark.parametrize(
    ("name", "meant"),
    [("p5.48xlarge", None), ("p7.96xlarge", None), ("p5.48xl", "p5.48xlarge")],
)
def test_a_misspelling_is_told_from_a_newer_type(name, meant):
    assert meant_instead(name) == meant
