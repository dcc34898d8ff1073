"""Clients that misbehave, each while a good one is still served and memory stays bounded."""

import contextlib
import select
import struct

import pytest

from harness import frames
from harness.frames import Connection, data, frame, prefixed, request
from harness.paths import SANITIZE
from harness.waiting import eventually
from harness.wire import job_spec, refused

RANK_0 = request("GetRank", job="job", worker={"rank": 0})
# About 400 KB of reply.
LARGE = request("GetGroups", job="job", axes=["dp"], list_ranks=True)
WATCH = request("Watch", job="job")


class Victim:
    """A daemon with one loop, so that the good client shares it with the bad one."""

    def __init__(self, daemon, **options):
        self.daemon, self.address = daemon, daemon.address
        self.good = daemon.connect(**options)
        self.good.apply(job_spec(tp=8, dp=16384))
        self.memory_kib = daemon.memory_kib("VmHWM")
        self.descriptors = daemon.descriptors()

    def assert_well(self, growth_mib):
        assert self.good.call("GetRank", job="job", worker={"rank": 9}).rank == 9
        assert SANITIZE or self.daemon.memory_kib("VmHWM") - self.memory_kib < growth_mib * 1024

    def wait_until_alone(self):
        eventually(lambda: self.daemon.descriptors() <= self.descriptors, "the others to be closed")


@pytest.fixture
def victim(start_daemon):
    return lambda *flags, **options: Victim(start_daemon("--threads", 1, *flags), **options)


def many_calls(raw, count, name, body, then=lambda stream: b"", **options):
    opened = (raw.headers(name) for _ in range(count))
    return b"".join(head + data(stream, body, **options) + then(stream) for stream, head in opened)


def push(raw, payload, patience=0.5):
    """Sends until the daemon stops reading or hangs up, and returns how much it took."""
    sent = 0
    view = memoryview(payload)
    with contextlib.suppress(ConnectionError):
        while sent < len(view) and select.select([], [raw.socket], [], patience)[1]:
            sent += raw.socket.send(view[sent : sent + 65536])
    return sent


@pytest.mark.parametrize("window", [0, frames.MAX_WINDOW], ids=["no window", "full socket"])
def test_one_that_never_reads(victim, window):
    topod = victim()
    with Connection(topod.address, window) as raw:
        push(raw, many_calls(raw, 2000, "GetGroups", LARGE))
        for _ in range(50):
            topod.assert_well(growth_mib=48)
    topod.wait_until_alone()


def test_one_that_reads_late_gets_everything(victim):
    topod = victim("--max-connection-bytes", "4MiB")
    with Connection(topod.address) as raw:
        raw.send(many_calls(raw, 40, "GetGroups", LARGE))
        topod.assert_well(growth_mib=8)
        assert {raw.wait(stream).code for stream in raw.replies} == {"OK"}


def test_many_that_never_read(victim):
    topod = victim("--max-loop-bytes", "32MiB")
    with contextlib.ExitStack() as stack:
        for _ in range(12):
            raw = stack.enter_context(Connection(topod.address, window=0))
            raw.send(many_calls(raw, 40, "GetGroups", LARGE))
        topod.daemon.wait_for_log("held the most memory")
        topod.assert_well(growth_mib=64)


def test_one_that_pings_and_never_reads(victim):
    topod = victim()
    with Connection(topod.address) as raw:
        flood = frame(frames.PING, 0, 0, b"12345678") * 4_000_000
        assert push(raw, flood) < len(flood)
        topod.assert_well(growth_mib=8)


def test_one_that_trickles_its_request(victim):
    topod = victim("--request-timeout", "200ms")
    with Connection(topod.address) as raw:
        stream = raw.start("GetRank", b"\0" + struct.pack(">I", 200_000), end=False)

        def refused_at_last():
            raw.send(data(stream, b"x", end=False))
            raw.round_trip()
            topod.assert_well(growth_mib=8)
            return raw.replies[stream].ended

        eventually(refused_at_last)
        assert raw.replies[stream].code == "DEADLINE_EXCEEDED"
        assert "200 ms" in raw.replies[stream].message


def test_one_that_never_ends_its_headers(victim):
    topod = victim("--request-timeout", "200ms")
    with Connection(topod.address) as raw:
        raw.send(raw.headers("GetRank")[1][:-1])
        raw.wait_closed()
    topod.assert_well(growth_mib=8)


@pytest.mark.parametrize("secure", [False, True], ids=["plaintext", "tls"])
def test_many_that_never_finish_their_handshake(victim, authority, secure):
    flags = authority.server().daemon_flags if secure else []
    credentials = authority.credentials() if secure else None
    topod = victim("--handshake-timeout", "1s", *flags, credentials=credentials)
    begun = b"\x16\x03\x01\x02\x00\x01" if secure else frames.PREFACE[:10]
    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(frames.dial(topod.address)) for _ in range(200)]
        for each in stalled[::2]:
            each.sendall(begun)
        topod.assert_well(growth_mib=24)
        for each in stalled:
            while each.recv(4096):
                pass


def test_one_that_opens_streams_without_end(victim):
    topod = victim("--max-streams", 100)
    with Connection(topod.address) as raw:
        for _ in range(10):
            raw.send(many_calls(raw, 500, "Watch", WATCH))
            raw.wait(max(raw.replies))
        resets = [reply.reset for reply in raw.replies.values()]
        assert resets == [None] * 100 + [frames.REFUSED_STREAM] * 4900
        assert raw.settings[3] == 100
        topod.assert_well(growth_mib=8)
        # Once it has owned to knowing the limit, breaking it is an error.
        raw.send(frame(frames.SETTINGS, frames.ACK, 0), many_calls(raw, 1, "Watch", WATCH))
        raw.wait_closed()


def test_one_that_leaves_large_requests_unfinished(victim):
    topod = victim("--max-connection-bytes", "4MiB")
    unfinished = prefixed(bytes(200_000))[:60_000]
    with Connection(topod.address) as raw:
        for _ in range(50):
            raw.send(many_calls(raw, 10, "GetRank", unfinished, end=False))
            raw.round_trip()
        raw.read_until(lambda: sum(reply.ended for reply in raw.replies.values()) >= 400)
        refusals = [reply.message for reply in raw.replies.values() if reply.ended]
        assert all("limit of 4194304 bytes" in message for message in refusals)
        topod.assert_well(growth_mib=12)


def test_one_that_cancels_in_a_storm(victim):
    def cancel(stream):
        return frame(frames.RST_STREAM, 0, stream, struct.pack(">I", frames.CANCEL))

    topod = victim("--max-streams", 1000)
    with Connection(topod.address) as raw:
        raw.send(many_calls(raw, 2000, "Watch", WATCH, cancel))
        assert raw.call("GetRank", RANK_0).code == "OK"
        assert raw.goaways == []
        push(raw, many_calls(raw, 20_000, "GetGroups", LARGE, cancel))
        topod.assert_well(growth_mib=32)
    topod.wait_until_alone()


@pytest.mark.parametrize(
    "extra",
    [
        [("a", "x" * 100_000)],
        [("a", "x" * 3000)] * 2000,
        [(f"h{n}", "x" * 999) for n in range(2000)],
    ],
    ids=["one", "compressed", "many"],
)
def test_one_that_sends_huge_headers(victim, extra):
    topod = victim()
    with Connection(topod.address) as raw:
        push(raw, raw.headers("GetRank", extra=extra, end=True)[1])
        raw.wait_closed()
    topod.assert_well(growth_mib=8)


def test_one_that_repeats_a_sub_message(victim):
    topod = victim()
    bad = topod.daemon.connect()
    # Each is a spec with one group of hosts, which protobuf-c would merge with all before it.
    with refused("INVALID_ARGUMENT", "spec: it is sent more than once"):
        bad.call("ApplyJob", b"\x0a\x02\x3a\x00" * 750_000)
    with refused("RESOURCE_EXHAUSTED", "so many parts"):
        bad.call("ApplyJob", b"\x0a\x80\x80\x80\x01" + b"\x3a\x00" * 2**20)
    topod.assert_well(growth_mib=96)
