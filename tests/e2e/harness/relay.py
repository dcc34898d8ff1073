"""A TCP relay on loopback, which a test can cut as a network would be."""

import contextlib
import itertools
import socket
import threading


class Relay:
    """Listens at `address`, and passes each connection on to `target`."""

    def __init__(self, target):
        host = target.rpartition(":")[0]
        self.balance(target)
        self._listener = socket.create_server((host, 0))
        self.address = f"{host}:{self._listener.getsockname()[1]}"
        self._changed = threading.Condition()
        self._cut = None
        self._sockets = set()
        # These may change each piece, or block. A connection has a thread for each direction.
        self.on_request = self.on_reply = lambda data: data
        threading.Thread(target=self._accept, daemon=True).start()

    def balance(self, *targets):
        """From now on, connections go to these in turn."""
        self._targets = itertools.cycle([each.rsplit(":", 1) for each in targets])

    def cut(self, containing=b"", requests=True, replies=True):
        """Holds bytes back in silence, on connections whose first bytes have `containing`."""
        with self._changed:
            self._cut = (containing, requests, replies)

    def heal(self):
        """Lets everything through again, beginning with what was held back."""
        with self._changed:
            self._cut = None
            self._changed.notify_all()

    def reset(self):
        """Closes the connections that are open now. What they held back is lost."""
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()
        self.heal()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        target = next(self._targets)
        with contextlib.suppress(OSError), near, socket.create_connection(target) as far:
            self._sockets |= {near, far}
            try:
                for each in near, far:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                opening = near.recv(4096, socket.MSG_PEEK)
                back = threading.Thread(target=self._pass, args=(far, near, opening, False))
                back.start()
                self._pass(near, far, opening, True)
                back.join()
            finally:
                self._sockets -= {near, far}

    def _is_held(self, opening, is_request):
        if not self._cut:
            return False
        containing, requests, replies = self._cut
        return containing in opening and (requests if is_request else replies)

    def _pass(self, source, sink, opening, is_request):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                data = (self.on_request if is_request else self.on_reply)(data)
                with self._changed:
                    self._changed.wait_for(lambda: not self._is_held(opening, is_request))
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
