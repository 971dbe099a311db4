"""The x86-64 Nitro instance types that a control plane may run on, and their memory.

The binaries in a release are built for x86-64, and an etcd member finds its volume by NVMe serial,
which only Nitro hosts have.
"""

_GIB_PER_VCPU = {"c": 2, "m": 4, "r": 8}

# Each generation's sizes, as multiples of an xlarge (4 vCPUs). All of them also have a large.
_SIZES = (1, 2, 4, 8, 12, 16, 24)
_GENERATIONS = {
    "5": _SIZES,
    "5a": _SIZES,
    "5ad": _SIZES,
    "5d": _SIZES,
    "6a": (*_SIZES, 32, 48),
    "6i": (*_SIZES, 32),
    "6id": (*_SIZES, 32),
    "6in": (*_SIZES, 32),
    "7a": (*_SIZES, 32, 48),
    "7i": (*_SIZES, 48),
    "8i": (*_SIZES, 32, 48),
}
_ODD_SIZES = dict.fromkeys(("c5", "c5d"), (1, 2, 4, 9, 12, 18, 24))


def _vcpus(multiples: tuple[int, ...]) -> dict[str, int]:
    return {"large": 2} | {f"{n if n > 1 else ''}xlarge": 4 * n for n in multiples}


MEMORY_GIB = {
    f"{kind}{generation}.{size}": vcpus * gib
    for kind, gib in _GIB_PER_VCPU.items()
    for generation, multiples in _GENERATIONS.items()
    for size, vcpus in _vcpus(_ODD_SIZES.get(kind + generation, multiples)).items()
}
