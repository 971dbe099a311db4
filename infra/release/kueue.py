"""Kueue's release: its image, and the manifests in its Go module."""

import zipfile
from functools import cache
from pathlib import Path

import yaml

from infra.plan.manifests import Manifest
from infra.release.downloads import Download, fetch

VERSION = "0.17.8"
IMAGE = f"registry.k8s.io/kueue/kueue:v{VERSION}"
MODULE = Download(
    url=f"https://proxy.golang.org/sigs.k8s.io/kueue/@v/v{VERSION}.zip",
    sha256="d2f4b9bfeb22df63bba7b893cfe187cde855ad316b0625e010a04e022f43348e",
)


def components(prefix: str, mirror: str | None) -> list[Manifest]:
    """The objects in the files of `config/components` whose paths begin so. Do not change them."""
    return _read(fetch(MODULE.through(mirror)), prefix)


@cache
def _read(module: Path, prefix: str) -> list[Manifest]:
    start = f"sigs.k8s.io/kueue@v{VERSION}/config/components/{prefix}"
    with zipfile.ZipFile(module) as archive:
        files = [
            archive.read(name) for name in sorted(archive.namelist()) if name.startswith(start)
        ]
    # ruamel.yaml would take a quarter of a minute over the Workload's schema.
    return [each for file in files for each in yaml.load_all(file, yaml.CSafeLoader) if each]
