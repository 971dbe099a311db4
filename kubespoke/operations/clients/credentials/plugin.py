"""The certificate to use now: the cached one, or a new one when that is due."""

from kubespoke.operations.clients.credentials.cache import Slot
from kubespoke.operations.clients.credentials.credential import Credential, Source


def current_credential(source: Source) -> Credential:
    slot = Slot(source)
    if (cached := slot.read()) and not cached.due and cached.access_key is None:
        return cached
    return _renewed(source, slot)


def _renewed(source: Source, slot: Slot) -> Credential:
    from kubespoke.operations.clients.credentials.exchange import Exchange
    from kubespoke.operations.clients.https import UnavailableError

    exchange = Exchange(source)
    with slot.turn():
        cached = slot.read()
        if cached and cached.access_key != exchange.access_key:
            cached = None
        if cached and not cached.due:
            return cached
        try:
            fresh = exchange.fetch()
        except UnavailableError:
            # Renewal starts early so that a busy issuer, or a blip in STS, stops nobody.
            if cached and cached.usable:
                return cached
            raise
        slot.write(fresh)
        return fresh
