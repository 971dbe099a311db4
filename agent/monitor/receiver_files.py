"""A receiver's files and certificates, which amtool does not read.

With a bad certificate Alertmanager does not start at all, and without a file it loses each alert.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from agent.boot.host import Host
from infra.errors import KubespokeError
from infra.protocol.monitor import ALERTMANAGER_CONFIG

# The keys of these are the user's own, and may end in `_file` by chance.
_FREE = ("custom_fields", "details", "endpoint_params", "headers", "proxy_connect_header")


def require_usable_files(host: Host, receiver: dict[str, Any]) -> None:
    for key, setting in _settings(receiver):
        if key == "tls_config":
            _require_pem(host, setting)
        elif key == "files":
            for path in setting:
                _read(host, path)
        elif key.endswith("_file") and setting and isinstance(setting, str):
            _read(host, setting)


def _settings(setting: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(setting, list):
        for item in setting:
            yield from _settings(item)
    elif isinstance(setting, dict):
        for key, item in setting.items():
            if key not in _FREE:
                yield key, item
                yield from _settings(item)


def _read(host: Host, path: str) -> bytes:
    try:
        return host.path(str(Path(ALERTMANAGER_CONFIG).parent / path)).read_bytes()
    except OSError as error:
        raise KubespokeError(
            f"cannot read {path} ({error.strerror}); give its content as {{secret: NAME}} instead"
        ) from None


def _require_pem(host: Host, tls: dict[str, Any]) -> None:
    ca, cert, key = (
        _read(host, path) if (path := tls.get(f"{name}_file")) else tls.get(name, "").encode()
        for name in ("ca", "cert", "key")
    )
    try:
        if ca:
            x509.load_pem_x509_certificates(ca)
        if not cert or (
            x509.load_pem_x509_certificate(cert).public_key()
            == load_pem_private_key(key, None).public_key()
        ):
            return
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise KubespokeError(
        "its tls_config is unusable; give ca, cert and the cert's own unencrypted key in PEM"
    )
