"""Calls and streams that wait for a daemon, and move to another replica when theirs fails."""

import math
import threading
import time
from collections.abc import Callable, Generator
from typing import Any

from ._errors import Error
from ._grpc import grpc
from ._replicas import Replica, Replicas
from ._settings import Settings
from ._tries import Tries, error_of
from ._wire import Message, Method

# The statuses after which a Join or Watch may be opened again. Any other is final.
_REOPENED = ("UNAVAILABLE", "ABORTED", "RESOURCE_EXHAUSTED", "INTERNAL")
# What a launcher passes on, over its own connection.
_QUERIES = ("/topod.v1.TopologyService/", "/topod.v1.AdminService/GetJob")


class Transport:
    """Any number of threads may share one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._metadata = [("authorization", f"Bearer {settings.token}")] if settings.token else []
        self._replicas = Replicas(settings)
        self._lock = threading.Lock()
        self._revisions: dict[str, int] = {}  # by job: the highest seen

    def close(self) -> None:
        self._replicas.close()

    # ---- Never going back in time ----

    def _keep_fresh(self, request: Message) -> None:
        if hasattr(request, "freshness") and not getattr(request, "revision", 0):
            request.freshness.min_revision = self._revisions.get(request.job, 0)

    def saw(self, job: str, revision: int) -> None:
        with self._lock:
            self._revisions[job] = max(revision, self._revisions.get(job, 0))

    # ---- Calls ----

    def _ask_proxy(self, send: Callable[[Any, float], Any], deadline: float) -> Message | None:
        """Half of the time is kept for the daemon, which has the last word on any failure."""
        proxy = Replica(self.settings.proxy or "", "")
        with self._replicas.channel(proxy) as channel:
            try:
                return send(channel, (deadline - time.monotonic()) / 2).result()
            except (grpc.RpcError, grpc.FutureCancelledError):
                self._replicas.leave(proxy, channel)
                return None

    def _call_once(self, method: Method, request: Message, deadline: float, once: bool) -> Message:
        def send(channel: Any, seconds: float) -> Any:
            self._keep_fresh(request)
            stub = method.bind(channel.unary_unary)
            return stub.future(request, timeout=seconds, metadata=self._metadata)

        # A replica that was asked to wait is rightly silent.
        patience = None if getattr(request, "wait", False) else self.settings.timeout / 3
        by_proxy = self.settings.proxy and method.path.startswith(_QUERIES)
        reply = self._ask_proxy(send, deadline) if by_proxy else None
        if reply is None:
            reply = Tries(self._replicas, send, deadline).first_answer(patience, once)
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

    def follow(
        self, start: Callable[..., Any], resumed: bool = False
    ) -> Generator[Message, None, None]:
        """The replies of a stream that `start(channel, metadata)` opens, and opens again when it
        breaks. The first reply must find a daemon within the time-out. After that, or if the
        stream is `resumed` and so may rightly be silent, any time will do."""
        deadline = math.inf if resumed else time.monotonic() + self.settings.timeout
        failures: dict[str, str] = {}
        attempts = self._replicas.attempts(deadline, failures)
        while True:
            replica = next(attempts)
            with self._replicas.channel(replica) as channel:
                stream = start(channel, self._metadata)
                try:
                    for reply in stream:
                        self._replicas.current = replica
                        failures.clear()
                        attempts = self._replicas.attempts(math.inf, failures)
                        yield reply
                except grpc.RpcError as failure:
                    error = error_of(failure)
                    if error.code not in _REOPENED:
                        raise error from None
                    failures[replica.address] = error.message
                finally:
                    stream.cancel()
                self._replicas.leave(replica, channel)
            self._replicas.pause()

    def watch(self, job: str, resume_token: str) -> Generator[Message, None, None]:
        method = Method("MembershipService/Watch")
        request = build(method, {"job": job, "resume_token": resume_token})

        def start(channel: Any, metadata: Any) -> Any:
            self._keep_fresh(request)
            return method.bind(channel.unary_stream)(request, metadata=metadata)

        for reply in self.follow(start, bool(resume_token)):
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
