"""`topoctl verify`, against a stock gRPC server that answers as vLLM does."""

import concurrent.futures
import contextlib
import http.server
import json
import socket
import threading

import grpc
import pytest

from harness.wire import job_spec

NUMBERS = {"tp": 1, "pp": 2, "dp": 3, "rank": 4, "dcp": 5, "world": 6, "local": 7}
GOOD = {"tp": 2, "pp": 2, "dp": 4, "dcp": 1, "world": 4, "local": 2}


def server_info(**sizes):
    """Written from vLLM's field numbers, with fields that topod does not know after them."""
    inner = b"".join(bytes([NUMBERS[name] << 3, size]) for name, size in sizes.items())
    return b"\x0a\x060.33.0" + bytes([4 << 3 | 2, len(inner)]) + inner + b"\x28\x80\x20\x70\x10"


@pytest.fixture
def engine():
    with contextlib.ExitStack() as stack:

        def start(answer, service="vllm.Control"):
            def handle(request, context):
                assert request == b""
                return answer(context) if callable(answer) else answer

            methods = {"GetServerInfo": grpc.unary_unary_rpc_method_handler(handle)}
            handlers = [grpc.method_handlers_generic_handler(service, methods)]
            server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), handlers)
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            stack.callback(server.stop, 0)
            return f"127.0.0.1:{port}"

        yield start


@pytest.fixture
def verify(daemon):
    sizes = ("--tp", 2, "--pp", 2, "--dp", 4)
    daemon.ctl("apply", "job", *sizes, "--hosts", "n[1-2]", "--devices-per-host", 8)

    def run(at, *flags, code, env=None):
        command = ("verify", "job", "--engine", "vllm", "--at", at, *flags)
        result = daemon.ctl(*command, check=False, env=env)
        assert result.returncode == code, result.stdout + result.stderr
        return result

    return run


def test_an_engine_that_agrees_passes(verify, engine):
    assert "matches revision 1" in verify(engine(server_info(**GOOD)), code=0).stdout
    older = engine(server_info(tp=2, pp=2, dp=4, rank=3, dcp=1))
    assert verify(older, code=0).stdout.count("not reported") == 2
    verify(older, "--host", "n2", code=0)
    assert "has 3, and the job 0-1" in verify(older, "--host", "n1", code=1).stderr


def test_each_field_that_differs_is_named_with_both_values(verify, engine):
    at = engine(server_info(tp=4, pp=2, dp=4, dcp=2, world=8, local=4))
    assert [line.strip() for line in verify(at, code=1).stderr.splitlines()[1:]] == [
        "tensor_parallel_size: the engine has 4, and the job 2",
        "decode_context_parallel_size: the engine has 2, and the job 1",
        "world_size: the engine has 8, and the job 4",
        "data_parallel_size_local: the engine has 4, and the job 2",
    ]
    at = engine(server_info(**GOOD, rank=4))
    reply = json.loads(verify(at, "-o", "json", code=1).stdout)
    assert reply["differences"] == [{"field": "data_parallel_rank", "job": "0-3", "engine": "4"}]
    assert (reply["matches"], reply["server_info"]["engine_version"]) == (False, "0.33.0")


def test_an_engine_that_is_down_or_slow_is_told_apart(verify, engine):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        at = f"127.0.0.1:{silent.getsockname()[1]}"
        assert f"cannot reach an engine at {at}" in verify(at, code=1).stderr
        silent.listen()
        assert "did not answer within 1s" in verify(at, "--timeout", "1s", code=1).stderr
    over = threading.Event()
    at = engine(lambda _: over.wait(30) and b"")
    assert "did not answer within 1s" in verify(at, "--timeout", "1s", code=1).stderr
    over.set()


def test_a_server_of_another_kind_is_named(verify, engine):
    other = engine(b"", service="vllm.grpc.engine.VllmEngine")
    assert "does not have the method /vllm.Control/GetServerInfo" in verify(other, code=1).stderr
    assert "no ParallelismInfo" in verify(engine(b""), code=1).stderr
    assert "failed GetServerInfo" in verify(engine(b"\x22\x7f"), code=1).stderr
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as web:
        threading.Thread(target=web.handle_request, daemon=True).start()
        assert "gRPC port" in verify(f"127.0.0.1:{web.server_port}", code=1).stderr


def test_the_daemons_token_is_not_sent_to_the_engine(verify, engine):
    headers = []
    at = engine(lambda call: headers.extend(call.invocation_metadata()) or server_info(**GOOD))
    verify(at, code=0, env={"TOPOD_TOKEN": "for-the-daemon-alone"})
    assert headers and "for-the-daemon-alone" not in str(headers)


def test_an_independent_replica_is_an_engine_with_dp_1(verify, engine, daemon):
    daemon.connect().apply(job_spec(tp=2, pp=2, dp=4, independent_replicas=True))
    verify(engine(server_info(**GOOD | {"dp": 1, "local": 1})), code=0)
    assert "has 4, and the job 1" in verify(engine(server_info(**GOOD)), code=1).stderr
