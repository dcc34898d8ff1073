"""An HTTP/2 client that sends whatever frames it is told to, and keeps to no rule by itself."""

import dataclasses
import socket
import struct
import urllib.parse

import grpc
import hpack

from . import wire
from .waiting import PATIENCE

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = (
    0,
    1,
    3,
    4,
    6,
    7,
    8,
    9,
)
END_STREAM, ACK, END_HEADERS = 1, 1, 4
NO_ERROR, PROTOCOL_ERROR, FRAME_SIZE_ERROR, REFUSED_STREAM, CANCEL = 0, 1, 6, 7, 8
MAX_FRAME = 16384
MAX_WINDOW = 2**31 - 1
CODE_NAMES = {str(code.value[0]): code.name for code in grpc.StatusCode}


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def prefixed(message, flag=0):
    return struct.pack(">BI", flag, len(message)) + message


def request(name, **fields):
    """The body of a call with one request."""
    return prefixed(
        wire.message(wire.method(name).input_type.full_name, fields).SerializeToString()
    )


def _pieces(payload):
    return [payload[at : at + MAX_FRAME] for at in range(0, len(payload) or 1, MAX_FRAME)]


def data(stream, body, end=True):
    *first, last = _pieces(body)
    frames = [frame(DATA, 0, stream, piece) for piece in first]
    return b"".join(frames) + frame(DATA, END_STREAM if end else 0, stream, last)


@dataclasses.dataclass
class Reply:
    """All that has come on one stream. Trailers are among the headers."""

    headers: dict = dataclasses.field(default_factory=dict)
    header_frames: int = 0
    body: bytes = b""
    reset: int | None = None
    ended: bool = False

    @property
    def code(self):
        return CODE_NAMES.get(self.headers.get("grpc-status"))

    @property
    def message(self):
        return urllib.parse.unquote(self.headers.get("grpc-message", ""))


def dial(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), PATIENCE)


class Connection:
    """`window` is what each stream may be sent; it is never opened again."""

    def __init__(self, address, window=MAX_WINDOW, tls=None):
        self.socket = dial(address)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls(self.socket)
        self.replies = {}
        self.goaways = []  # the last stream and the error code of each
        self.pings = []
        self.settings = {}
        self.closed = False
        self._encoder, self._decoder = hpack.Encoder(), hpack.Decoder()
        self._input = self.socket.makefile("rb")
        self._stream = -1
        self.send(
            PREFACE,
            frame(SETTINGS, 0, 0, struct.pack(">HI", 4, window)),
            frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", MAX_WINDOW - 65535)),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._input.close()
        self.socket.close()

    def send(self, *frames):
        self.socket.sendall(b"".join(frames))

    def headers(self, name, changes=None, extra=(), end=False):
        """A new stream's id, and its opening frames. In `changes`, None leaves a header out."""
        self._stream += 2
        self.replies[self._stream] = Reply()
        usual = {
            ":method": "POST",
            ":scheme": "http",
            ":path": name if name.startswith("/") else wire.path(name),
            ":authority": "topod",
            "content-type": "application/grpc",
            "te": "trailers",
        }
        pairs = [pair for pair in (usual | (changes or {})).items() if pair[1] is not None]
        pieces = _pieces(self._encoder.encode([*pairs, *extra], huffman=False))
        frames = b""
        for index, piece in enumerate(pieces):
            flags = END_HEADERS * (index == len(pieces) - 1) | END_STREAM * (end and index == 0)
            frames += frame(CONTINUATION if index else HEADERS, flags, self._stream, piece)
        return self._stream, frames

    def start(self, name, body, changes=None, extra=(), end=True):
        stream, opening = self.headers(name, changes, extra)
        self.send(opening, data(stream, body, end))
        return stream

    def call(self, *args, **options):
        return self.wait(self.start(*args, **options))

    def wait(self, stream):
        reply = self.replies[stream]
        self.read_until(lambda: reply.ended or reply.reset is not None)
        return reply

    def read_until(self, condition):
        while not condition():
            assert not self.closed, f"the connection was closed, after GOAWAYs {self.goaways}"
            self._read_frame()

    def wait_closed(self):
        self.read_until(lambda: self.closed)

    def round_trip(self):
        """Waits until the daemon has read all that was sent. Its answers may be yet to come."""
        self.send(frame(PING, 0, 0, b"all read"))
        self.read_until(lambda: (ACK, b"all read") in self.pings)
        self.pings.remove((ACK, b"all read"))

    def shrink_header_table(self, size):
        """The next block of headers must then begin by saying so."""
        self.send(frame(SETTINGS, 0, 0, struct.pack(">HI", 1, size)))
        self.round_trip()
        self._decoder.max_allowed_table_size = size

    def _read_frame(self):
        try:
            head = self._input.read(9)
            payload = self._input.read(int.from_bytes(head[:3], "big"))
        except ConnectionResetError:
            head = b""
        if len(head) < 9 or len(payload) < int.from_bytes(head[:3], "big"):
            self.closed = True
        else:
            self._take(*struct.unpack(">BBI", head[3:]), payload)

    def _take(self, kind, flags, stream, payload):
        reply = self.replies.get(stream)
        if kind == HEADERS:
            reply.headers.update(self._decoder.decode(payload))
            reply.header_frames += 1
            reply.ended = bool(flags & END_STREAM)
        elif kind == DATA:
            reply.body += payload
        elif kind == RST_STREAM:
            reply.reset = int.from_bytes(payload, "big")
        elif kind == SETTINGS:
            self.settings.update(struct.iter_unpack(">HI", payload))
        elif kind == PING:
            self.pings.append((flags, payload))
        elif kind == GOAWAY:
            self.goaways.append(struct.unpack(">II", payload[:8]))
