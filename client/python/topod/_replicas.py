"""The daemons that the settings name: which to try next, and a channel to each."""

import contextlib
import random
import re
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._errors import Error
from ._grpc import grpc
from ._settings import Settings, join_address

_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    # Despite its name, this is the time that one attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", 10000),
    # A stream leaves a replica that has gone silent within 15 seconds.
    ("grpc.keepalive_time_ms", 10000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
]
# A launcher that has gone silent is left within two seconds.
_PROXY_OPTIONS = {
    "grpc.min_reconnect_backoff_ms": 2000,
    "grpc.keepalive_time_ms": 1000,
    "grpc.keepalive_timeout_ms": 1000,
    "grpc.http2.ping_timeout_ms": 1000,
}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
# gRPC calls a certificate that it refuses UNAVAILABLE, but waiting does not mend one.
_BAD_CERTIFICATE = re.compile(
    "certificate.verify.failed|not in peer certificate|verification check failed", re.IGNORECASE
)
# Unlike the `random` module's own, it is not seeded alike by every worker of a training script.
_RANDOM = random.SystemRandom()


def _hopeless(failures: dict[str, str]) -> bool:
    return bool(failures) and all(map(_BAD_CERTIFICATE.search, failures.values()))


@dataclass(frozen=True)
class Replica:
    address: str
    host: str  # the name that gave the address, which its certificate must have


class Replicas:
    """A channel that has failed is not used again: gRPC would back off for up to two minutes, and
    in Python makes little progress with a connection that no call is waiting for."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.RLock()  # the collector may end a watch at any point
        self._closed = threading.Event()
        self._channels: dict[Replica, Any] = {}
        self._users: dict[Any, int] = {}  # by channel, those that have failed too
        self.current: Replica | None = None  # the one that last answered

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            channels = list(self._users)
        for channel in channels:
            channel.close()

    def _open(self, replica: Replica) -> Any:
        if replica.address == self._settings.proxy:
            options = dict(_OPTIONS) | _PROXY_OPTIONS
            return grpc.insecure_channel(f"unix:{replica.address}", [*options.items()])
        target = f"{'ipv6' if '[' in replica.address else 'ipv4'}:{replica.address}"
        tls = self._settings.tls
        if not tls:
            return grpc.insecure_channel(target, _OPTIONS)
        name = tls.server_name or replica.host
        override = ("grpc.ssl_target_name_override", f"[{name}]" if ":" in name else name)
        credentials = grpc.ssl_channel_credentials(*tls.pems())
        return grpc.secure_channel(target, credentials, [*_OPTIONS, override])

    @contextlib.contextmanager
    def channel(self, replica: Replica) -> Iterator[Any]:
        with self._lock:
            if self._closed.is_set():
                raise Error("CANCELLED", "the client is closed")
            if replica not in self._channels:
                self._channels[replica] = self._open(replica)
            channel = self._channels[replica]
            self._users[channel] = self._users.get(channel, 0) + 1
        try:
            yield channel
        finally:
            with self._lock:
                self._users[channel] -= 1
                unused = not self._users[channel] and self._channels.get(replica) is not channel
                if unused:
                    del self._users[channel]
            if unused:
                channel.close()

    def leave(self, replica: Replica, channel: Any) -> None:
        """Call it while using `channel`, which is closed once no other thread is."""
        with self._lock:
            if self._channels.get(replica) is channel:
                del self._channels[replica]
            if self.current == replica:
                self.current = None

    def round(self, failures: dict[str, str]) -> Iterator[Replica]:
        """The replica in use, then the others at random, which spreads clients over them."""
        current = self.current
        if current:
            yield current
        found = set()
        for host, port in self._settings.targets:
            failures.pop(host, None)
            try:
                for *_, where in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                    found.add(Replica(join_address(str(where[0]), port), host))
            except (OSError, UnicodeError) as error:
                failures[host] = f"cannot resolve it: {error}"
        others = list(found - {current})
        yield from _RANDOM.sample(others, len(others))

    def attempts(
        self, deadline: float, failures: dict[str, str], once: bool = False
    ) -> Iterator[Replica]:
        """Replica after replica, with a pause after each round. The caller notes by address why
        each failed. It ends only by raising."""
        pause = _FIRST_PAUSE
        while not self._closed.is_set():
            yield from (each for each in self.round(failures) if time.monotonic() < deadline)
            left = deadline - time.monotonic()
            if once or _hopeless(failures) or left <= 0:
                raise self.failure("UNAVAILABLE", failures)
            self._closed.wait(min(left, _RANDOM.uniform(pause / 2, pause)))
            pause = min(2 * pause, _LONGEST_PAUSE)
        raise Error("CANCELLED", "the client is closed")

    def failure(self, code: str, failures: dict[str, str]) -> Error:
        what = (
            self._untrusted() if _hopeless(failures) else f"no answer from {self._settings.server}"
        )
        causes = [f"{address}: {cause}" for address, cause in failures.items()]
        return Error(code, "; ".join([what, *causes]))

    def _untrusted(self) -> str:
        tls, hosts = self._settings.tls, ", ".join(host for host, _ in self._settings.targets)
        name = tls and tls.server_name or hosts
        return f"the daemon's certificate is not one for {name} from a trusted authority"

    def pause(self) -> None:
        """Keeps all the streams of a replica that has failed from coming back at one instant."""
        self._closed.wait(_RANDOM.uniform(0, _FIRST_PAUSE))
