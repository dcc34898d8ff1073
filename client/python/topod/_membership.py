"""Being present in a job as a host."""

import contextlib
import secrets
import threading
from collections.abc import Iterator
from typing import Any

from ._errors import Error
from ._transport import Transport, build
from ._types import Seat
from ._wire import Message, Method, unpack


class Membership:
    """A host is present from Client.join() until close(). A thread keeps it so, and moves to
    another replica when it has to."""

    def __init__(self, transport: Transport, job: str, host: dict[str, Any]) -> None:
        self._method = Method("MembershipService/Join")
        self._request = build(
            self._method, {"job": job, "host": {**host, "process_id": secrets.token_hex(16)}}
        )
        # Its own, so that closing it ends the thread wherever that is.
        self._transport = Transport(transport.settings)
        self._shared = transport
        self._changed = threading.Condition()
        self._seat: Seat | None = None
        self._reply: Message = self._method.reply()
        self._error: Error | None = None
        self._thread = threading.Thread(target=self._stay, name="topod-join", daemon=True)
        self._thread.start()
        try:
            # The thread gives up first where it can, since its error names the cause.
            self._wait(ready=False, timeout=transport.settings.timeout + 1)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Membership":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def seat(self) -> Seat:
        """The latest that the host was told. Raises if it has since been refused."""
        return self._wait(ready=False, timeout=0)

    def wait_until_ready(self, timeout: float | None = None) -> Seat:
        """Waits until every rank's host is present: for `timeout` seconds, or the client's."""
        return self._wait(True, self._transport.settings.timeout if timeout is None else timeout)

    def close(self) -> None:
        """Leaves the job."""
        self._transport.close()
        self._thread.join()

    def _wait(self, ready: bool, timeout: float) -> Seat:
        def arrived() -> bool:
            return self._seat is not None and (self._seat.readiness.ready or not ready)

        with self._changed:
            self._changed.wait_for(lambda: self._error or arrived(), timeout)
            if self._error:
                raise self._error
            if not self._seat:
                raise Error("UNAVAILABLE", f"no answer from {self._transport.settings.server}")
            if not arrived():
                raise Error("DEADLINE_EXCEEDED", self._seat.readiness.summary)
            return self._seat

    def _start(self, channel: Any, metadata: Any) -> Any:
        ended = threading.Event()

        def requests() -> Iterator[Message]:
            yield self._request
            ended.wait()  # closing this side of the stream would mean leaving

        stream = self._method.bind(channel.stream_stream)(requests(), metadata=metadata)
        if not stream.add_callback(ended.set):
            ended.set()
        return stream

    def _stay(self) -> None:
        try:
            with contextlib.closing(self._transport.follow(self._start)) as replies:
                for reply in replies:
                    self._shared.saw(self._request.job, reply.revision)
                    with self._changed:
                        self._reply, self._seat = reply, unpack(Seat, reply)
                        self._changed.notify_all()
        except (Error, ValueError) as error:  # grpcio's ValueError: the channel is closed
            with self._changed:
                self._error = error if isinstance(error, Error) else Error("CANCELLED", str(error))
                self._changed.notify_all()
