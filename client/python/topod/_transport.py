"""Calls and streams that wait for a daemon, and move to another replica when theirs fails."""

# mypy: disable-error-code="import"

import random
import re
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import grpc

from ._errors import Error
from ._settings import Settings, join_address
from ._wire import Message, Method

_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    # gRPC's own back-off grows to two minutes, and would hide a daemon that has come back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Despite its name, this is the time that one attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", 5000),
    # A stream leaves a replica that has gone silent within 15 seconds.
    ("grpc.keepalive_time_ms", 10000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
]
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
# gRPC calls a certificate that it refuses UNAVAILABLE, but waiting does not mend one.
_BAD_CERTIFICATE = re.compile(
    "certificate.verify.failed|not in peer certificate|verification check failed", re.IGNORECASE
)
# Unlike the `random` module's own, it is not seeded alike by every worker of a training script.
_RANDOM = random.SystemRandom()


def _error_of(failure: Any, address: str) -> Error:
    code, details = failure.code().name, failure.details() or ""
    return Error(code, f"{address}: {details}" if code == "UNAVAILABLE" else details)


class Transport:
    """Any number of threads may share one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._metadata = [("authorization", f"Bearer {settings.token}")] if settings.token else []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._channels: dict[str, Any] = {}  # by address
        self._current: str | None = None  # the address that last answered
        self._replica_count = 0
        self._revisions: dict[str, int] = {}  # by job: the highest seen

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            channels, self._channels = self._channels, {}
        for channel in channels.values():
            channel.close()

    # ---- Replicas ----

    def _channel(self, address: str, host: str = "") -> Any:
        """`host` is the name that gave the address, which its certificate must have."""
        with self._lock:
            if self._closed.is_set():
                raise Error("CANCELLED", "the client is closed")
            if address not in self._channels:
                self._channels[address] = self._open(address, host)
            return self._channels[address]

    def _open(self, address: str, host: str) -> Any:
        target, tls = f"{'ipv6' if '[' in address else 'ipv4'}:{address}", self.settings.tls
        if not tls:
            return grpc.insecure_channel(target, _OPTIONS)
        name = tls.server_name or host
        override = ("grpc.ssl_target_name_override", f"[{name}]" if ":" in name else name)
        credentials = grpc.ssl_channel_credentials(tls.ca, tls.key, tls.cert)
        return grpc.secure_channel(target, credentials, [*_OPTIONS, override])

    def _round(self, failures: dict[str, Error]) -> Iterator[tuple[str, Any]]:
        """The replica in use, then the others at random, which spreads clients over them."""
        current = self._current
        if current:
            yield current, self._channel(current)
        hosts: dict[str, str] = {}
        for host, port in self.settings.targets:
            try:
                for *_, where in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                    hosts[join_address(str(where[0]), port)] = host
            except (OSError, UnicodeError) as error:
                failures[host] = Error("UNAVAILABLE", f"cannot resolve {host}: {error}")
        self._replica_count = len(hosts)
        others = [address for address in hosts if address != current]
        for address in _RANDOM.sample(others, len(others)):
            yield address, self._channel(address, hosts[address])

    def _attempts(
        self, deadline: float, failures: dict[str, Error], once: bool = False
    ) -> Iterator[tuple[str, Any]]:
        """Replica after replica, with a pause after each round. It ends only by raising."""
        pause = _FIRST_PAUSE
        while True:
            for replica in self._round(failures):
                if time.monotonic() < deadline:
                    yield replica
            causes = [failure.message for failure in failures.values()]
            hopeless = causes and all(_BAD_CERTIFICATE.search(cause) for cause in causes)
            left = deadline - time.monotonic()
            if once or hopeless or left <= 0:
                what = f"no answer from {self.settings.server}"
                raise Error("UNAVAILABLE", "; ".join([what, *causes]))
            self._closed.wait(min(left, _RANDOM.uniform(pause / 2, pause)))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _leave(self, address: str) -> None:
        if self._current == address:
            self._current = None

    # ---- Never going back in time ----

    def _keep_fresh(self, request: Message) -> None:
        if hasattr(request, "freshness") and not getattr(request, "revision", 0):
            request.freshness.min_revision = self._revisions.get(request.job, 0)

    def saw(self, job: str, revision: int) -> None:
        with self._lock:
            self._revisions[job] = max(revision, self._revisions.get(job, 0))

    # ---- Calls ----

    def _call_once(self, method: Method, request: Message, deadline: float, once: bool) -> Message:
        failures: dict[str, Error] = {}
        attempts = self._attempts(deadline, failures, once)
        while True:
            address, channel = next(attempts)
            # A replica that hangs may not use up all the time, unless it was asked to wait.
            left = patience = deadline - time.monotonic()
            if self._replica_count > 1 and not getattr(request, "wait", False):
                patience = min(left, self.settings.timeout / 3)
            self._keep_fresh(request)
            try:
                stub = method.bind(channel.unary_unary)
                reply = stub(request, timeout=patience, metadata=self._metadata)
            except grpc.RpcError as failure:
                error = _error_of(failure, address)
                if error.code == "DEADLINE_EXCEEDED" and (patience < left or failures):
                    failures.setdefault(address, Error(error.code, f"{address}: timed out"))
                elif error.code == "UNAVAILABLE":
                    failures[address] = error
                else:
                    raise error from None
                self._leave(address)
            else:
                self._current = address
                self.saw(getattr(request, "job", ""), getattr(reply, "revision", 0))
                return reply

    def call(self, name: str, once: bool = False, /, **fields: Any) -> Message:
        """Calls a unary method, and joins its pages. With `once`, each replica gets one try."""
        method, deadline = Method(name), time.monotonic() + self.settings.timeout
        request = build(method, fields)
        reply = page = self._call_once(method, request, deadline, once)
        while getattr(page, "next_page_token", ""):
            request.page_token = page.next_page_token
            page = self._call_once(method, request, deadline, once)
            _append_page(reply, page)
        return reply

    def follow(self, start: Callable[..., Any]) -> Generator[Message, None, None]:
        """The replies of a stream that `start(channel, metadata)` opens, and opens again when it
        breaks. The first stream must open within the time-out; later ones may take any time."""
        deadline = time.monotonic() + self.settings.timeout
        failures: dict[str, Error] = {}
        attempts = self._attempts(deadline, failures)
        while True:
            address, channel = next(attempts)
            stream = start(channel, self._metadata)
            try:
                for reply in stream:
                    self._current = address
                    failures.clear()
                    attempts = self._attempts(float("inf"), failures)
                    yield reply
            except grpc.RpcError as failure:
                failures[address] = _error_of(failure, address)
                if failures[address].code not in ("UNAVAILABLE", "ABORTED"):
                    raise failures[address] from None
            finally:
                stream.cancel()
            self._leave(address)
            self._closed.wait(_RANDOM.uniform(0, _FIRST_PAUSE))

    def watch(self, job: str, resume_token: str) -> Generator[Message, None, None]:
        method = Method("MembershipService/Watch")
        request = build(method, {"job": job, "resume_token": resume_token})

        def start(channel: Any, metadata: Any) -> Any:
            self._keep_fresh(request)
            return method.bind(channel.unary_stream)(request, metadata=metadata)

        for reply in self.follow(start):
            request.resume_token = reply.resume_token
            self.saw(job, reply.revision)
            yield reply


def build(method: Method, fields: dict[str, Any]) -> Message:
    try:
        return method.request(**fields)
    except ValueError as error:
        raise Error("INVALID_ARGUMENT", str(error)) from None


# What is paged: a list in the reply, or in one of its messages. All else is on the first page.
_PAGED = {"shards", "device", "jobs", "ranks", "transfers"}


def _append_page(whole: Message, page: Message) -> None:
    for field, value in page.ListFields():
        if field.name in _PAGED:
            getattr(whole, field.name).extend(value)
        elif hasattr(value, "ListFields"):
            _append_page(getattr(whole, field.name), value)
