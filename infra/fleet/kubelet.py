"""A pool's `kubelet` settings: those of KubeletConfiguration v1beta1 that are not ours to set.

A fleet file's values are read as text, so each setting needs its type here.
"""

import re
from collections.abc import Callable
from typing import Any

from infra.fleet import values
from infra.fleet.kinds import Block, Kind, ListOf, MapOf, Value, read_block

_OWNED = {
    "maxPods podsPerCore": "write the pool's `prefixes`",
    "registerWithTaints": "write the pool's `taints`",
    """
    address apiVersion authentication authorization cgroupDriver cgroupRoot cgroupsPerQOS
    clusterDNS clusterDomain containerRuntimeEndpoint enableServer imageServiceEndpoint kind podCIDR
    podLogsDir port providerID readOnlyPort registerNode resolvConf rotateCertificates runOnce
    serverTLSBootstrap tlsCertFile tlsPrivateKeyFile
    """: "remove it",
}


def _read(pattern: str, kind: str, example: str, convert: Callable[[str], object] = str) -> Value:
    read = values.such_as(pattern, kind, example)
    return Value(lambda typed: convert(read(typed.strip())), is_text=False)


def _one_of(choices: str) -> Value:
    def read(typed: str) -> str:
        if found := [each for each in choices.split() if each.lower() == typed.strip().lower()]:
            return found[0]
        raise ValueError(f"is not a choice; write {' or '.join(choices.split())}")

    return Value(read, is_text=False)


def _each(kind: Kind, names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), kind)


def _reserved(typed: str) -> str:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE])?", typed):
        raise ValueError("is not a quantity; write one such as 500m or 4Gi")
    return typed


_TEXT = Value(str, is_text=False)
_SWITCH = Value(values.switch, is_text=False)
_NUMBER = _read("-?[0-9]{1,9}", "a whole number", "10", int)
_DURATION = _read(r"([0-9]{1,6}(\.[0-9]+)?(us|ms|s|m|h))+", "a duration", "30s")
_QUANTITIES = MapOf(Value(_reserved, is_text=False))

_SETTINGS: dict[str, Kind] = {
    **_each(
        _SWITCH,
        """
        cpuCFSQuota enableContentionProfiling enableControllerAttachDetach enableDebugFlagsHandler
        enableDebuggingHandlers enableProfilingHandler enableSystemLogHandler enableSystemLogQuery
        failCgroupV1 failSwapOn kernelMemcgNotification localStorageCapacityIsolation
        makeIPTablesUtilChains mergeDefaultEvictionSettings protectKernelDefaults seccompDefault
        serializeImagePulls singleProcessOOMKill
        """,
    ),
    **_each(
        _NUMBER,
        """
        containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS
        evictionMaxPodGracePeriod healthzPort imageGCHighThresholdPercent imageGCLowThresholdPercent
        kubeAPIBurst kubeAPIQPS maxOpenFiles maxParallelImagePulls nodeLeaseDurationSeconds
        nodeStatusMaxImages oomScoreAdj podPidsLimit registryBurst registryPullQPS
        """,
    ),
    **_each(
        _DURATION,
        """
        containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod
        evictionPressureTransitionPeriod fileCheckFrequency imageMaximumGCAge imageMinimumGCAge
        nodeStatusReportFrequency nodeStatusUpdateFrequency runtimeRequestTimeout
        shutdownGracePeriod shutdownGracePeriodCriticalPods streamingConnectionIdleTimeout
        syncFrequency volumeStatsAggPeriod
        """,
    ),
    **_each(
        _TEXT,
        """
        containerLogMaxSize hairpinMode imagePullCredentialsVerificationPolicy kubeReservedCgroup
        kubeletCgroups memoryReservationPolicy reservedSystemCPUs staticPodPath systemCgroups
        systemReservedCgroup tlsMinVersion volumePluginDir
        """,
    ),
    **_each(
        MapOf(_TEXT),
        """
        cpuManagerPolicyOptions defaultPodSysctls evictionHard evictionMinimumReclaim evictionSoft
        evictionSoftGracePeriod qosReserved topologyManagerPolicyOptions
        """,
    ),
    **_each(
        ListOf(_TEXT),
        """
        allowedUnsafeSysctls enforceNodeAllocatable preloadedImagesVerificationAllowlist
        tlsCipherSuites
        """,
    ),
    **_each(_QUANTITIES, "kubeReserved systemReserved"),
    "configMapAndSecretChangeDetectionStrategy": _one_of("Get Cache Watch"),
    "cpuManagerPolicy": _one_of("none static"),
    "memoryManagerPolicy": _one_of("None Static"),
    "topologyManagerPolicy": _one_of("none best-effort restricted single-numa-node"),
    "topologyManagerScope": _one_of("container pod"),
    "memoryThrottlingFactor": _read(r"1|[01]?\.[0-9]{1,9}", "a fraction", "0.9", float),
    "featureGates": MapOf(_SWITCH),
    "crashLoopBackOff": Block({"maxContainerRestartPeriod": _DURATION}),
    "logging": Block({"format": _one_of("text json"), "verbosity": _NUMBER}),
    "memorySwap": Block({"swapBehavior": _one_of("NoSwap LimitedSwap")}),
    "reservedMemory": ListOf(Block({"numaNode": _NUMBER, "limits": _QUANTITIES})),
    "shutdownGracePeriodByPodPriority": ListOf(
        Block(_each(_NUMBER, "priority shutdownGracePeriodSeconds"))
    ),
    "tracing": Block({"endpoint": _TEXT, "samplingRatePerMillion": _NUMBER}),
    "userNamespaces": Block({"idsPerPod": _NUMBER}),
}
_KUBELET = Block(
    _SETTINGS,
    refused={
        name: f"is a kubelet setting that kubespoke owns; {fix}"
        for names, fix in _OWNED.items()
        for name in names.split()
    },
)


def kubelet_settings(typed: object) -> dict[str, Any]:
    if typed in (None, {}):
        return {}
    return read_block(
        _KUBELET, typed, "KubeletConfiguration's settings", "{cpuManagerPolicy: static}"
    )
