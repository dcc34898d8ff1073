"""gRPC and HTTP/2 as the daemon speaks them, frame by frame, and what it makes of bad input."""

import signal
import ssl
import struct

import grpc
import pytest

from harness import frames
from harness.daemon import Daemon
from harness.frames import Connection, data, frame, prefixed, request
from harness.wire import job_spec, message, path, refused

RANK_3 = request("GetRank", job="job", worker={"rank": 3})
WAITING = request("GetRank", job="absent", worker={"rank": 0}, wait=True)


@pytest.fixture(scope="module")
def topod(tmp_path_factory):
    """One daemon takes all the abuse, and must still exit cleanly."""
    daemon = Daemon(tmp_path_factory.mktemp("wire")).start()
    daemon.connect().apply(job_spec(tp=2, dp=2))
    yield daemon
    daemon.close()


@pytest.fixture
def raw(topod):
    with Connection(topod.address) as connection:
        yield connection
    with Connection(topod.address) as connection:
        assert_serves(connection)


def assert_serves(connection, **options):
    reply = connection.call("GetRank", RANK_3, **options)
    assert (reply.headers[":status"], reply.code) == ("200", "OK"), reply.message
    assert message("GetRankResponse").FromString(reply.body[5:]).rank == 3


def assert_refused(connection, reply, code, words):
    """The status is one HEADERS frame, and the connection goes on."""
    assert (reply.code, reply.header_frames, reply.body) == (code, 1, b""), reply.message
    assert words in reply.message
    assert_serves(connection)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (b"", "UNIMPLEMENTED", "exactly one request"),
        (RANK_3 * 2, "UNIMPLEMENTED", "exactly one request"),
        (RANK_3[:3], "INTERNAL", "middle of a message"),
        (RANK_3[:-1], "INTERNAL", "middle of a message"),
        (prefixed(b"", flag=2), "INTERNAL", "flag 2"),
        (b"\0\xff\xff\xff\xff", "RESOURCE_EXHAUSTED", "limit of 262144 bytes"),
        (prefixed(b"\xff\xff\xff"), "INVALID_ARGUMENT", "not a valid topod.v1.GetRankRequest"),
        (prefixed(b"\n\x02\xc3("), "INVALID_ARGUMENT", "job: the text is not UTF-8"),
        (prefixed(b"\n\x05job\0x\x1a\2\x08\3"), "INVALID_ARGUMENT", "job: the text has a NUL"),
        (prefixed(RANK_3[5:] + b"\x1a\0"), "INVALID_ARGUMENT", "worker: it is sent more than once"),
        (prefixed(b"\n\3job\x1a\6\x08\x81\x80\x80\x80\x10"), "INVALID_ARGUMENT", "worker.rank"),
    ],
    ids=lambda value: value if isinstance(value, str) else "body",
)
def test_a_malformed_request_gets_its_status(raw, body, code, words):
    reply = raw.call("GetRank", body)
    assert reply.headers[":status"] == "200"
    assert_refused(raw, reply, code, words)


@pytest.mark.parametrize(
    ("changes", "status", "code", "words"),
    [
        ({"content-type": "application/json"}, "415", "INTERNAL", "application/grpc"),
        ({"content-type": "application/grpc+json"}, "415", "INTERNAL", "application/grpc"),
        ({"content-type": None}, "415", "INTERNAL", "application/grpc"),
        ({":method": "PUT"}, "405", "INTERNAL", "POST"),
        ({":path": "/topod.v1.TopologyService/No"}, "200", "UNIMPLEMENTED", "TopologyService/No"),
        ({":path": "/" + "x" * 9000}, "200", "UNIMPLEMENTED", "unknown method"),
        ({"grpc-timeout": "123456789S"}, "200", "INTERNAL", "grpc-timeout"),
        ({"grpc-timeout": "0n"}, "200", "DEADLINE_EXCEEDED", "deadline"),
        ({"padding": "x" * 20000}, "200", "RESOURCE_EXHAUSTED", "limit of 16384 bytes"),
    ],
)
def test_bad_headers_get_their_status(raw, changes, status, code, words):
    reply = raw.call("GetRank", RANK_3, changes)
    assert reply.headers[":status"] == status
    assert_refused(raw, reply, code, words)


def test_two_credentials_are_refused(raw):
    reply = raw.call("GetRank", RANK_3, extra=[("authorization", "a"), ("authorization", "b")])
    assert_refused(raw, reply, "UNAUTHENTICATED", "only one")


@pytest.mark.parametrize(
    "changes",
    [
        {"content-type": "application/grpc+proto"},
        {"grpc-timeout": "99999999H"},
        {"grpc-encoding": "gzip"},
        {"te": None, "x-trace-bin": "AAEC"},
    ],
)
def test_unusual_headers_are_served(raw, changes):
    assert_serves(raw, changes=changes)


def test_a_compressed_message_is_unimplemented_and_told_what_is_accepted(raw, topod):
    reply = raw.call("GetRank", prefixed(RANK_3[5:], flag=1), {"grpc-encoding": "gzip"})
    assert reply.headers["grpc-accept-encoding"] == "identity"
    assert_refused(raw, reply, "UNIMPLEMENTED", "compression")
    stub = topod.connect().channel.unary_unary(path("GetRank"))
    with refused("UNIMPLEMENTED", "compression"):
        stub(request("GetRank", job="j" * 5000)[5:], compression=grpc.Compression.Gzip)


def test_a_message_may_be_cut_anywhere_and_padded(raw):
    stream, opening = raw.headers("GetRank")
    raw.send(opening)
    for byte in RANK_3:
        raw.send(frame(frames.DATA, 8, stream, bytes([2, byte, 0, 0])))
        raw.round_trip()
    raw.send(data(stream, b""))
    assert raw.wait(stream).code == "OK"


def test_a_client_may_take_the_header_table_away_in_the_middle_of_a_call(raw):
    stream = raw.start("v1.ServerReflection.ServerReflectionInfo", prefixed(b":\0"), end=False)
    raw.read_until(lambda: raw.replies[stream].body)
    raw.shrink_header_table(0)
    raw.send(data(stream, b""))
    assert raw.wait(stream).code == "OK"
    assert_serves(raw)


def test_an_empty_message_is_a_request(raw):
    assert raw.call("Health.Check", prefixed(b"")).body == prefixed(b"\x08\x01")


def test_a_length_is_refused_before_its_message_and_the_rest_is_not_wanted(raw):
    reply = raw.call("GetRank", b"\0" + struct.pack(">I", 256 * 1024 + 1), end=False)
    assert_refused(raw, reply, "RESOURCE_EXHAUSTED", "256 KiB")
    assert reply.reset == frames.NO_ERROR


def test_unknown_fields_are_ignored_in_a_query_and_refused_in_a_spec(raw):
    unknown = b"\xf8\x07\x01"
    assert raw.call("GetRank", prefixed(RANK_3[5:] + unknown)).code == "OK"
    spec = message("JobSpec", job_spec("other")).SerializeToString()
    assert raw.call("ApplyJob", prefixed(bytes([10, len(spec)]) + spec + unknown)).code == "OK"
    reply = raw.call("ApplyJob", prefixed(bytes([10, len(spec) + 3]) + spec + unknown))
    assert_refused(raw, reply, "INVALID_ARGUMENT", "unknown field 127")


def test_a_status_message_is_percent_encoded_and_fits_a_clients_trailers(raw, topod):
    reply = raw.call("GetRank", request("GetRank", job="job", worker={"device": "é 100%"}))
    assert "%C3%A9 100%25" in reply.headers["grpc-message"]
    tensors = [{"name": f"{'作' * 300}{number}", "dtype": "none"} for number in range(20)]
    with refused("INVALID_ARGUMENT", "作"):
        topod.connect().apply(job_spec("long", model={"tensors": tensors}))


def test_the_daemon_keeps_a_deadline_itself(raw):
    reply = raw.call("Watch", request("Watch", job="job"), {"grpc-timeout": "50m"})
    assert reply.code == "DEADLINE_EXCEEDED"


@pytest.mark.parametrize(
    "bad",
    [
        frame(frames.DATA, 0, 0, b"x"),
        frame(frames.PING, 0, 0, b"short"),
        frame(frames.HEADERS, frames.END_HEADERS, 1, b"\xff\xff\xff\xff\xff\xff\xff"),
        frame(frames.HEADERS, frames.END_HEADERS, 2, b"\x83"),
        frame(frames.CONTINUATION, 0, 1),
        frame(frames.WINDOW_UPDATE, 0, 0, struct.pack(">I", frames.MAX_WINDOW)),
        b"\xff\xff\xff\x01\x04\0\0\0\x01",
    ],
    ids=["data", "ping", "hpack", "even", "continuation", "window", "length"],
)
def test_a_malformed_frame_ends_its_connection_with_a_goaway(raw, bad):
    raw.send(bad)
    raw.wait_closed()
    assert raw.goaways[-1][1] != frames.NO_ERROR


def test_a_malformed_stream_is_a_protocol_error(raw):
    """HTTP/2 lets it end the stream or the connection, and nghttp2 1.68 ends the connection."""
    reply = raw.replies[raw.start("GetRank", RANK_3, {":scheme": None})]
    raw.read_until(lambda: reply.reset is not None or raw.goaways)
    if raw.goaways:
        assert raw.goaways[0][1] == frames.PROTOCOL_ERROR
    else:
        assert reply.reset == frames.PROTOCOL_ERROR
        assert_serves(raw)


def test_a_connection_outlasts_many_frames_that_mean_nothing(raw):
    """A recent nghttp2 hangs up after some thousands, unless it is told otherwise."""
    unknown_kind = 0xFA
    raw.send(frame(unknown_kind, 0, 0) * 20000)
    raw.round_trip()
    assert not raw.goaways


def test_another_protocol_is_hung_up_on(raw, topod):
    with frames.dial(topod.address) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\nHost: topod\r\n\r\n")
        assert plain.recv(100) == b""


def test_a_drain_sends_two_goaways_and_loses_no_call(start_daemon):
    daemon = start_daemon()
    daemon.connect().apply(job_spec(tp=2, dp=2))
    with Connection(daemon.address) as raw:
        unfinished = raw.start("GetRank", RANK_3[:4], end=False)
        waiting = raw.start("GetRank", WAITING)
        raw.round_trip()
        daemon.process.send_signal(signal.SIGTERM)
        raw.read_until(lambda: raw.pings)
        assert raw.goaways[0] == (frames.MAX_WINDOW, frames.NO_ERROR)
        raw.send(frame(frames.PING, frames.ACK, 0, raw.pings[0][1]))
        raw.read_until(lambda: len(raw.goaways) == 2)
        assert raw.goaways[1] == (waiting, frames.NO_ERROR)
        assert raw.wait(waiting).code == "UNAVAILABLE"
        if not raw.replies[unfinished].ended:
            raw.send(data(unfinished, RANK_3[4:]))
        assert raw.wait(unfinished).code == "OK"
        raw.wait_closed()
    assert daemon.wait() == 0


@pytest.fixture
def secure(start_daemon, authority):
    """A daemon that wants client certificates, and a context that has one."""
    daemon = start_daemon(*authority.server().daemon_flags, "--tls-client-ca", authority.cert)
    ada = authority.issue("ada.example")
    context = ssl.create_default_context(cafile=authority.cert)
    context.load_cert_chain(ada.cert, ada.key)
    return daemon, context


def connect_securely(daemon, context, **options):
    def wrap(plain):
        return context.wrap_socket(plain, server_hostname="localhost", **options)

    return Connection(daemon.address, tls=wrap)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_session_with_a_client_certificate_resumes(secure, version):
    daemon, context = secure
    context.set_alpn_protocols(["http/1.1", "h2"])
    context.maximum_version = version
    session = None
    for resumed in (False, True):
        with connect_securely(daemon, context, session=session) as raw:
            assert raw.call("ListJobs", prefixed(b"")).code == "OK"
            assert raw.socket.session_reused == resumed
            session = raw.socket.session


@pytest.mark.parametrize("offered", [[], ["http/1.1"]])
def test_tls_without_h2_is_refused(secure, offered):
    daemon, context = secure
    if offered:
        context.set_alpn_protocols(offered)
    with pytest.raises((OSError, AssertionError)), connect_securely(daemon, context) as raw:
        raw.call("ListJobs", prefixed(b""))
    daemon.wait_for_log("ALPN|no application protocol")
