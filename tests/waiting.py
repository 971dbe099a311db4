import time


def eventually(probe, *, seconds=60, interval=0.25):
    """The probe's first true result. A failed assertion or connection counts as "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if seen := probe():
                return seen
        except (AssertionError, OSError) as error:
            seen = error
        if time.monotonic() > deadline:
            raise AssertionError(f"still not so after {seconds} s; last seen: {seen!r}")
        time.sleep(interval)
