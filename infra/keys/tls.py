"""TLS for a server that takes up new certificates and authorities without a restart."""

import ssl
from contextlib import suppress
from pathlib import Path


def server_context(certificate: str, key: str, clients: str | None) -> ssl.SSLContext:
    """With `clients`, a file of authorities, no one else's certificate ends a handshake."""
    files = [Path(each) for each in (certificate, key, clients) if each]

    def version() -> list[tuple[int, int]]:
        return [(each.st_ino, each.st_mtime_ns) for each in map(Path.stat, files)]

    def load() -> ssl.SSLContext:
        # A bare context trusts nobody, where the default one may load the system's authorities.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        if clients:
            tls.load_verify_locations(clients)
            tls.verify_mode = ssl.CERT_REQUIRED
        return tls

    loaded = version()
    listening = current = load()

    def on_hello(connection: ssl.SSLObject | ssl.SSLSocket, _name: object, _tls: object) -> None:
        nonlocal loaded, current
        # Between the writes of a key and of its certificate, the old pair serves on.
        with suppress(OSError):
            if (found := version()) != loaded:
                loaded, current = found, load()
        connection.context = current

    # A resumed session would skip the check against the authorities of the day.
    listening.options |= ssl.OP_NO_TICKET
    listening.num_tickets = 0
    listening.sni_callback = on_hello
    return listening
