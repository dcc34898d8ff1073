"""One unary call's tries. They run side by side, so a slow replica keeps its chance while the
others get theirs. That is safe because none of this package's calls changes anything."""

import contextlib
import queue
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._errors import Error
from ._grpc import grpc
from ._replicas import Replica, Replicas
from ._wire import Message

# A try that the deadline leaves less time than this says less than the one before it.
_FAIR_SECONDS = 0.25


def error_of(failure: Any) -> Error:
    return Error(failure.code().name, failure.details() or "")


@dataclass
class _Try:
    channel: Any
    future: Any
    seconds: float
    held: contextlib.ExitStack  # keeps the channel open


class Tries:
    """`send(channel, seconds)` starts a try, and returns its future."""

    def __init__(
        self, replicas: Replicas, send: Callable[[Any, float], Any], deadline: float
    ) -> None:
        self._replicas, self._send, self._deadline = replicas, send, deadline
        self._running: dict[Replica, _Try] = {}
        self._ended: queue.SimpleQueue[Replica] = queue.SimpleQueue()
        self._failures: dict[str, str] = {}

    def first_answer(self, patience: float | None, once: bool) -> Message:
        """After `patience` seconds of silence, the other replicas are asked too."""
        attempts = self._replicas.attempts(self._deadline, self._failures, once)
        try:
            while True:
                if not self._running:
                    self._start(next(attempts))
                try:
                    reply = self._take(self._ended.get(timeout=patience))
                except queue.Empty:
                    self._ask_the_others()
                    continue
                if reply is not None:
                    return reply
        finally:
            for replica, loser in self._running.items():
                with loser.held:
                    loser.future.cancel()
                    self._replicas.leave(replica, loser.channel)

    def _ask_the_others(self) -> None:
        for replica in self._replicas.round(self._failures):
            if replica not in self._running and time.monotonic() + _FAIR_SECONDS < self._deadline:
                self._start(replica)

    def _start(self, replica: Replica) -> None:
        ended, seconds = self._ended, self._deadline - time.monotonic()
        with contextlib.ExitStack() as held:
            channel = held.enter_context(self._replicas.channel(replica))
            future = self._send(channel, seconds)
            self._running[replica] = _Try(channel, future, seconds, held.pop_all())
        future.add_done_callback(lambda _: ended.put(replica))

    def _take(self, replica: Replica) -> Message | None:
        """The answer of a try that has ended, or None if the call goes on."""
        done = self._running.pop(replica)
        with done.held:
            try:
                reply = done.future.result()
            except grpc.RpcError as failure:
                error = error_of(failure)
            else:
                self._replicas.current = replica
                return reply
            if error.code not in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                raise error
            self._replicas.leave(replica, done.channel)
        timed_out = error.code == "DEADLINE_EXCEEDED"
        if timed_out and done.seconds < _FAIR_SECONDS and replica.address in self._failures:
            return None
        self._failures[replica.address] = error.message
        if timed_out and not self._running:
            raise self._replicas.failure(error.code, self._failures)
        return None
