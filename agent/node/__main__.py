import json
from dataclasses import replace

from agent.boot.host import Host, boot
from agent.boot.install import install, open_channel
from agent.boot.services import create_user, start_services
from agent.node.boot_script import run_boot_script
from agent.node.configs import config_files
from agent.node.filesystems import mount_filesystems
from agent.node.image import create_gpu_devices, stop_docker, stop_upgrades
from agent.node.instance_store import use_instance_store
from agent.node.limits import set_sysctls
from agent.node.pod_network import set_up_pod_network
from agent.node.preload import preload
from agent.node.skew import allowed_binaries
from infra.plan.spec import HostSpec
from infra.protocol.node import HEALTH_UNIT, REGISTRATION_UNIT, SETTINGS_FILE, NodeSettings


def converge(host: Host) -> None:
    settings = NodeSettings(**json.loads(host.spec.files[SETTINGS_FILE]))
    create_user(host)
    open_channel(host)
    stop_upgrades(host)
    set_sysctls(host)
    if settings.boot_script:
        run_boot_script(host, settings.boot_script)
    # The kubelet starts last, so a node that lacks addresses or a filesystem takes no pod.
    set_up_pod_network(host, settings)
    mount_filesystems(host, settings.mounts)
    host = replace(host, spec=_own_spec(host, settings))
    install(host)
    stop_docker(host)
    if settings.instance_store:
        use_instance_store(host)
    if settings.gpu:
        create_gpu_devices(host)
    start_services(host)
    preload(host, settings.preload)


def _own_spec(host: Host, settings: NodeSettings) -> HostSpec:
    """The pool's spec, with what only this host knows."""
    spec, kubelet = host.spec, host.spec.units["kubelet"]
    named = replace(kubelet, flags=kubelet.flags | {"hostname-override": host.instance_id})
    told = {
        name: replace(spec.units[name], command=[*spec.units[name].command, host.instance_id])
        for name in (REGISTRATION_UNIT, HEALTH_UNIT)
    }
    return replace(
        spec,
        programs=spec.programs | allowed_binaries(host, settings.kubernetes, settings.architecture),
        files=spec.files | config_files(host, settings),
        units=spec.units | {"kubelet": named} | told,
    )


boot(converge)
