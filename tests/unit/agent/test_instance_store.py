"""The commands for several disks. A drill runs one disk for real, since the sandbox has no md."""

from pathlib import Path

import pytest

from agent.boot.host import Host
from agent.node import instance_store


@pytest.fixture
def boot(tmp_path, monkeypatch):
    def with_disks(*labels):
        """Each command's name and first argument. A label is None for a blank disk."""
        disks, commands = {f"nvme{n}n1": label for n, label in enumerate(labels)}, []
        (links := tmp_path / "dev/disk/by-id").mkdir(parents=True)
        for name in disks:
            (tmp_path / "dev" / name).touch()
            # udev makes two links to each.
            for serial in (name, f"{name}_1"):
                (links / f"nvme-Amazon_EC2_NVMe_Instance_Storage_{serial}").symlink_to(
                    f"../../{name}"
                )
        disks["md100"] = disks["md127"] = "kubespoke" if labels and all(labels) else None

        def run(*command):
            commands.append([Path(word).name for word in command])

        monkeypatch.setattr(instance_store, "run", run)
        monkeypatch.setattr(instance_store, "is_blank", lambda disk: not disks[disk.name])
        monkeypatch.setattr(instance_store, "_label", lambda disk: disks[disk.name])
        monkeypatch.setattr(instance_store, "_bind", lambda _, target: run("bind", target))
        host = Host(references=None, spec=None, instance_id="", address="", root=tmp_path)
        instance_store.use_instance_store(host)
        return [" ".join(command) for command in commands]

    return with_disks


BOUND = ["bind containerd", "bind kubelet", "bind pods"]


def test_blank_disks_are_striped_and_formatted(boot):
    create, mkfs, mount, *bound = boot(None, None)
    assert create.startswith("mdadm --create md100 --run --level=0 --raid-devices=2")
    assert create.endswith(" nvme0n1 nvme1n1")
    assert (mkfs.split()[0], mkfs.split()[-1], mount.split()[-2]) == ("mkfs.ext4", "md100", "md100")
    assert bound == BOUND


def test_after_a_reboot_the_array_is_assembled_and_not_formatted(boot):
    assemble, mount, *bound = boot("any:kubespoke", "any:kubespoke")
    assert assemble == "mdadm --assemble md100 nvme0n1 nvme1n1"
    assert (mount.split()[0], bound) == ("mount", BOUND)


def test_an_array_that_the_image_has_assembled_is_used(boot, tmp_path):
    (tmp_path / "sys/class/block/nvme0n1/holders/md127").mkdir(parents=True)
    mount, *bound = boot("any:kubespoke", "any:kubespoke")
    assert (mount.split()[-2], bound) == ("md127", BOUND)


@pytest.mark.parametrize("labels", [(), (None, "scratch")])
def test_without_disks_or_with_anothers_data_nothing_is_touched(boot, labels):
    assert boot(*labels) == []
