"""Thousands of streams on a few connections, in bare HTTP/2 frames and with no thread."""

import selectors
import socket
import struct
import time

from .waiting import PATIENCE
from .wire import message, method, path

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
INITIAL_WINDOW_SIZE = 4
WIDE_OPEN = 2**30
STREAMS_PER_CONNECTION = 1024


def _frame(kind, flags, stream, payload):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def _header_block(name):
    fields = {":method": "POST", ":scheme": "http", ":path": path(name), ":authority": "topod"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    return b"".join(
        bytes([0, len(key)]) + key.encode() + bytes([len(value)]) + value.encode()
        for key, value in fields.items()
    )


class Stream:
    def __init__(self, connection, number, name):
        self.connection, self.number, self.method = connection, number, method(name)
        self.count = 0
        self.unread = self.encoded = b""

    def send(self, **fields):
        data = message(self.method.input_type.full_name, fields).SerializeToString()
        flags = 0 if self.method.name == "Join" else END_STREAM
        self.connection.queue(DATA, flags, self.number, struct.pack(">BI", 0, len(data)) + data)

    def allow(self, size):
        """Lets the daemon send so many more bytes."""
        self.connection.queue(WINDOW_UPDATE, 0, self.number, struct.pack(">I", size))

    @property
    def latest(self):
        reply = message(self.method.output_type.full_name)
        reply.ParseFromString(self.encoded)
        return reply

    def take(self, data):
        self.unread += data
        while len(self.unread) >= (end := 5 + int.from_bytes(self.unread[1:5], "big")):
            self.encoded, self.unread = self.unread[5:end], self.unread[end:]
            self.count += 1


class _Connection:
    def __init__(self, address, window):
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)))
        self.streams = {}
        self.unread = b""
        self.credit = 65535
        self.outbox = []
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.queue(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, window))
        self.queue(WINDOW_UPDATE, 0, 0, struct.pack(">I", WIDE_OPEN))

    def queue(self, kind, flags, stream, payload):
        self.outbox.append(
            (len(payload) if kind == DATA else 0, _frame(kind, flags, stream, payload))
        )

    def flush(self):
        count = 0
        for cost, _ in self.outbox:
            if cost > self.credit:
                break
            self.credit -= cost
            count += 1
        self.socket.sendall(b"".join(frame for _, frame in self.outbox[:count]))
        del self.outbox[:count]

    def read(self):
        """Returns the streams that have had data."""
        data = self.socket.recv(1 << 20)
        assert data, "the daemon closed the connection"
        data, at, touched = self.unread + data, 0, []
        while len(data) - at >= 9:
            head, flags, number = struct.unpack_from(">IBI", data, at)
            kind, end = head & 255, at + 9 + (head >> 8)
            if end > len(data):
                break
            payload, at = data[at + 9 : end], end
            assert kind not in (RST_STREAM, GOAWAY), payload
            assert (kind, flags & END_STREAM) != (HEADERS, END_STREAM), f"ended: {payload}"
            if kind == DATA:
                self.streams[number].take(payload)
                touched.append(self.streams[number])
            elif kind in (SETTINGS, PING) and not flags & ACK:
                self.socket.sendall(_frame(kind, ACK, 0, payload if kind == PING else b""))
            elif kind == WINDOW_UPDATE and number == 0:
                self.credit += int.from_bytes(payload, "big")
        self.unread = data[at:]
        return touched


class Swarm:
    """Streams that are all expected to stay open. Each may be sent `window` bytes."""

    def __init__(self, address, window=WIDE_OPEN):
        self._address, self._window = address, window
        self._connections = []
        self._selector = selectors.DefaultSelector()
        self.streams = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._selector.close()
        for each in self._connections:
            each.socket.close()

    def open(self, name, /, **fields):
        if len(self.streams) % STREAMS_PER_CONNECTION == 0:
            self._connections.append(_Connection(self._address, self._window))
            last = self._connections[-1]
            self._selector.register(last.socket, selectors.EVENT_READ, last)
        connection = self._connections[-1]
        stream = Stream(connection, 2 * len(connection.streams) + 1, name)
        connection.streams[stream.number] = stream
        connection.queue(HEADERS, END_HEADERS, stream.number, _header_block(name))
        stream.send(**fields)
        self.streams.append(stream)
        return stream

    def until(self, condition):
        """Sends what is queued, and reads until every stream has met `condition`."""
        waiting = {each for each in self.streams if not condition(each)}
        deadline = time.monotonic() + PATIENCE
        while waiting or any(each.outbox for each in self._connections):
            assert time.monotonic() < deadline, f"gave up with {len(waiting)} streams to go"
            for each in self._connections:
                each.flush()
            for key, _ in self._selector.select(0.05):
                waiting -= {each for each in key.data.read() if condition(each)}
