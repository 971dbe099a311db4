"""OCI images in the user's cache, by name. Each has one uncompressed layer."""

import hashlib
import json
import re
import secrets
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from infra.files import write_file
from infra.image_names import full_name
from infra.release.downloads import cache_directory

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
_CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
_LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar"

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Store:
    directory: Path = field(default_factory=lambda: cache_directory() / "registry")

    def blob(self, digest: str) -> Path | None:
        path = self.directory / "blobs" / digest
        return path if _DIGEST.fullmatch(digest) and path.is_file() else None

    def manifest(self, name: str) -> Path | None:
        tag = self._tag(name)
        return self.blob(tag.read_text()) if tag.is_file() else None

    def add(
        self,
        name: str,
        recipe: object,
        fill: Callable[[tarfile.TarFile], None],
        config: Mapping[str, Any],
    ) -> None:
        """`fill` writes the files, unless the image was last made from the same `recipe`."""
        made_from = {"recipe": hashlib.sha256(repr((recipe, config)).encode()).hexdigest()}
        if (old := self.manifest(name)) and json.loads(old.read_text())["annotations"] == made_from:
            return
        layer = self._put(_LAYER_TYPE, lambda draft: _write_layer(draft, fill))
        settings = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": [_PATH], **config},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self._put_json(_CONFIG_TYPE, settings),
            "layers": [layer],
            "annotations": made_from,
        }
        # The name comes last, so that it never leads to half an image.
        digest = self._put_json(MANIFEST_TYPE, manifest)["digest"]
        write_file(self._tag(name), digest.encode(), 0o644)

    def _tag(self, name: str) -> Path:
        return self.directory / "tags" / quote(full_name(name), safe=":").replace("%2F", "+")

    def _put_json(self, kind: str, document: object) -> dict[str, Any]:
        return self._put(kind, lambda draft: draft.write_text(json.dumps(document)))

    def _put(self, kind: str, write: Callable[[Path], object]) -> dict[str, Any]:
        draft = self.directory / "blobs" / f"{secrets.token_hex(8)}.partial"
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            write(draft)
            with draft.open("rb") as content:
                digest = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}"
            blob = draft.rename(draft.with_name(digest))
        finally:
            draft.unlink(missing_ok=True)
        return {"mediaType": kind, "digest": digest, "size": blob.stat().st_size}


def _write_layer(draft: Path, fill: Callable[[tarfile.TarFile], None]) -> None:
    with tarfile.open(draft, "w") as layer:
        fill(layer)
