"""The launcher's side of the Join loop: follow the daemon's steps, and report how workers end."""

import contextlib
import queue
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

from ._errors import Error
from ._membership import Membership
from ._transport import Transport
from ._wire import Message

# Step and RunState of membership_service.proto.
_RUN, _FINISH, _FAIL = 2, 3, 4
_IN_PROGRESS = (1, 2)


def _bind_any_port() -> socket.socket:
    reserved = socket.socket(socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET)
    reserved.bind(("", 0))
    return reserved


class Launcher(Membership):
    """A host that runs workers. One thread drives it."""

    def __init__(self, transport: Transport, job: str, host: dict[str, Any]) -> None:
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._started = self._ready = self._ended = 0  # attempts
        super().__init__(transport, job, host)

    def _start(self, channel: Any, metadata: Any) -> Any:
        with self._changed:
            outbox = self._outbox = queue.SimpleQueue()
            outbox.put(self._with_report(self._request))
        requests: Iterator[Message] = iter(outbox.get, None)
        stream = self._method.bind(channel.stream_stream)(requests, metadata=metadata)
        if not stream.add_callback(lambda: outbox.put(None)):
            outbox.put(None)
        return stream

    def _with_report(self, request: Message) -> Message:
        """A copy, with the latest report and ticket."""
        copy = self._method.request()
        copy.CopyFrom(request)
        if self._request.HasField("report"):
            copy.report.CopyFrom(self._request.report)
            if self._reply.HasField("ticket"):
                copy.report.ticket.CopyFrom(self._reply.ticket)
        return copy

    def _report(self, **fields: Any) -> None:
        with self._changed:
            self._request.report.CopyFrom(self._method.request(report=fields).report)
            self._outbox.put(self._with_report(self._method.request()))

    def _await(self, condition: Callable[[Message], Any], timeout: float) -> Message:
        """The first reply that meets the condition, or else the latest."""
        with self._changed:
            self._changed.wait_for(lambda: self._error or condition(self._reply), timeout)
            if self._error and not self._reply.dismissal:
                raise self._error
            return self._reply

    def _is_news(self, reply: Message) -> bool:
        return reply.step in (_FINISH, _FAIL) or reply.attempt > self._started or reply.dismissal

    def _check(self, reply: Message) -> None:
        if reply.step == _FAIL:
            raise Error("ABORTED", f"job {self._request.job} failed: {reply.run.cause}")
        if reply.replicas:
            raise Error("FAILED_PRECONDITION", "independent replicas need `topoctl exec`")

    def next_attempt(self, timeout: float) -> Message | None:
        """With no worker alive, waits for the order to start them. None if the host is to leave.
        A spare waits for as long as the run lasts."""

        def needs_action(reply: Message) -> bool:
            starts = reply.step == _RUN and reply.ranks
            due = reply.attempt != self._ready and reply.attempt > self._started
            ends = reply.step in (_FINISH, _FAIL) or reply.dismissal or reply.replicas
            return bool(ends or due or (starts and reply.attempt > self._started))

        deadline = time.monotonic() + timeout
        with contextlib.closing(contextlib.ExitStack()) as ports:
            while True:
                reply = self._await(needs_action, min(1, timeout))
                self._check(reply)
                if reply.step == _FINISH or reply.dismissal:
                    return None
                if reply.attempt > self._started and reply.step == _RUN and reply.ranks:
                    self._started = reply.attempt
                    return reply
                if needs_action(reply):
                    self._ready = reply.attempt
                    port = ports.enter_context(_bind_any_port()).getsockname()[1]
                    self._report(
                        attempt=reply.attempt, state="WORKER_STATE_READY", master_port=port
                    )
                if reply.spare and reply.run.state in _IN_PROGRESS:
                    deadline = time.monotonic() + timeout
                elif time.monotonic() > deadline:
                    summary = reply.readiness.summary
                    raise Error("DEADLINE_EXCEEDED", f"gave up after {timeout:g}s: {summary}")

    def report_end(self, **failure: Any) -> None:
        """The attempt has ended here: well, unless there are fields of a failure. The first
        report stands."""
        if self._ended < self._started:
            self._ended = self._started
            state = "WORKER_STATE_FAILED" if failure else "WORKER_STATE_SUCCEEDED"
            self._report(attempt=self._started, state=state, **failure)

    def must_restart(self, timeout: float = 0) -> bool:
        """Whether the attempt is over and there is to be another. Waits so long to hear that it
        is over. Raises if the run has failed."""
        reply = self._await(self._is_news, timeout)
        self._check(reply)
        return self._is_news(reply) and reply.step != _FINISH
