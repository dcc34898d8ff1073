"""The least that makes a host present, for tests of what reports on hosts."""

import contextlib
import threading


@contextlib.contextmanager
def joined(client, job, name, **host):
    """Keeps a host present, and gives its stream after the reply that admitted it."""
    left = threading.Event()

    def requests():
        yield {"job": job, "host": {"name": name, "process_id": name, **host}}
        left.wait()

    stream = client.exchange("Join", requests(), timeout=None)
    try:
        next(stream)
        yield stream
    finally:
        stream.cancel()
        left.set()
