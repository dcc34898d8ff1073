"""Probes, metrics and the page's data, over HTTP and HTTPS."""

import contextlib
import ctypes
import itertools
import mmap
import os
import socket
import ssl
import struct
import subprocess
import time

import pytest

from harness import web
from harness.hosts import join
from harness.paths import BUILD, tool
from harness.waiting import PATIENCE, eventually
from harness.wire import job_spec, refused

DATA_PATHS = ["", "/map", "/ranks/0", "/ranks/0/shards"]


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(*web.HTTP)


@pytest.fixture
def secured(start_daemon, authority, tmp_path):
    access = tmp_path / "access"
    access.write_text("root operator * token:root\nada reader chat token:ada\nbo reader p* cert:bo")
    tls = [*authority.server().daemon_flags, "--tls-client-ca", authority.cert]
    daemon = start_daemon(*web.HTTP, *tls, "--access-file", access)
    for name in ("chat", "private"):
        daemon.connect(credentials=authority.credentials(), token="root").apply(job_spec(name))
    return daemon


def raw_connection(daemon):
    host, port = daemon.http_address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), PATIENCE)


def probes(daemon):
    replies = [web.get(daemon, path) for path in ("/healthz", "/readyz")]
    return [(reply.status, reply.text.split(":")[0].strip()) for reply in replies]


def test_a_draining_daemon_is_alive_but_not_ready(start_daemon):
    daemon = start_daemon(*web.HTTP, "--drain-delay", "1h")
    assert probes(daemon) == [(200, "ok"), (200, "ok")]
    daemon.process.terminate()
    eventually(lambda: probes(daemon) == [(200, "ok"), (503, "draining")])
    assert web.metrics(daemon)["topod_serving"] == 0
    daemon.kill()


@pytest.mark.heavy
def test_a_stuck_loop_fails_the_health_probe_until_it_turns_again(start_daemon):
    daemon = start_daemon(*web.HTTP)
    # Tracing stops one thread alone, and the first is the coordinator.
    ptrace, seize, interrupt, detach = ctypes.CDLL(None).ptrace, 0x4206, 0x4207, 17
    if ptrace(seize, daemon.process.pid, None, None) != 0:
        pytest.skip("this system allows no tracing")
    ptrace(interrupt, daemon.process.pid, None, None)
    os.waitpid(daemon.process.pid, 0)
    try:
        eventually(lambda: probes(daemon)[0] == (503, "stuck"))
        assert web.metrics(daemon)['topod_loop_silence_seconds{loop="0"}'] >= 10
        assert web.get(daemon, "/api/jobs").status == 503
    finally:
        ptrace(detach, daemon.process.pid, None, None)
    eventually(lambda: probes(daemon)[0] == (200, "ok"))


def test_a_replica_is_ready_from_when_it_has_read_etcd_even_if_it_loses_it(new_daemon, etcd):
    etcd.kill()
    daemon = new_daemon(*web.HTTP, "--store", etcd.url(), "--store-timeout", "1s")
    daemon.start(ready=False)
    assert probes(daemon) == [(200, "ok"), (503, "starting")]
    assert web.get(daemon, "/api/jobs").status == 503

    for change, words, store_up in [(etcd.start, "ok", 1), (etcd.kill, "degraded", 0)]:
        change()
        eventually(lambda words=words: probes(daemon) == [(200, "ok"), (200, words)], words)
        assert web.metrics(daemon)["topod_store_up"] == store_up
        assert web.get(daemon, "/api/jobs").json()["store_up"] == store_up


def test_metrics_count_calls_connections_and_commits(daemon, client):
    client.apply(job_spec("chat", tp=2))
    for rank in (0, 1):
        client.call("GetRank", job="chat", worker={"rank": rank})
    with refused("OUT_OF_RANGE"):
        client.call("GetRank", job="chat", worker={"rank": 2})

    rank = 'service="topod.v1.TopologyService",method="GetRank"'
    wanted = {
        f'topod_calls_total{{{rank},code="OK"}}': 2,
        f'topod_calls_total{{{rank},code="OUT_OF_RANGE"}}': 1,
        f'topod_call_duration_seconds_bucket{{{rank},le="+Inf"}}': 3,
        'topod_job_ranks{job_name="chat"}': 2,
        "topod_connections": 1,
        "topod_store_up": 1,
    }
    eventually(lambda: wanted.items() <= web.metrics(daemon).items())
    assert web.metrics(daemon)['topod_store_duration_seconds_sum{operation="commit"}'] > 0
    client.close()
    eventually(lambda: web.metrics(daemon)["topod_connections"] == 0)


def test_metrics_follow_a_jobs_hosts_and_end_with_it(daemon, client):
    def hosts():
        scraped = web.metrics(daemon)
        states = ("present", "missing", "spare")
        return [scraped.get(f'topod_job_hosts_{state}{{job_name="chat"}}') for state in states]

    client.apply(job_spec("chat", dp=3, hosts="gpu[1-3]"))
    host = join(client, "chat", "gpu2")
    eventually(lambda: hosts() == [1, 2, 0])
    assert web.metrics(daemon)["topod_jobs_incomplete"] == 1
    host.leave()
    eventually(lambda: hosts() == [0, 3, 0])
    client.call("DeleteJob", job="chat")
    assert hosts() == [None] * 3


def test_promtool_accepts_the_metrics(secured):
    text = web.get(secured, "/metrics", token="root").text
    subprocess.run([tool("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_the_map_has_each_hosts_ranks_and_each_axiss_strides(daemon, client):
    names = ["a/0", "a/1", "b/0", "a/2", "b/1", "c/0"]
    client.apply(job_spec(tp=2, dp=2, devices={"name": "d", "num_devices": 6, "device": names}))
    found = web.get(daemon, "/api/jobs/job/map").json()
    assert found["hosts"] == [
        {"name": "a", "devices": 3, "ranks": [[0, 2], [3, 1]]},
        {"name": "b", "devices": 2, "ranks": [[2, 1]]},
        {"name": "c", "devices": 1, "ranks": []},
    ]
    assert {"name": "dp", "size": 2, "strides": [{"size": 2, "step": 2}]} in found["axes"]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/nothing", 404, "/metrics"),
        ("/healthz/", 404, "/metrics"),
        ("/page/../../../etc/passwd", 404, "/metrics"),
        ("/api/jobs/absent", 404, "absent"),
        ("/api/jobs/%3Cb%3E%0A", 400, "name"),
        ("/api/jobs/job/ranks/1", 404, "rank 1"),
        ("/api/jobs/job/ranks/4294967296", 404, "path"),
        ("/api/jobs/job/ranks/0/shards?page_token=x", 400, "token"),
    ],
)
def test_a_bad_request_is_refused_in_plain_words(daemon, client, path, status, words):
    client.apply(job_spec())
    reply = web.get(daemon, path)
    assert (reply.status, reply.headers.get_content_type()) == (status, "text/plain")
    assert words in reply.text


def test_it_only_reads_and_keeps_its_connections(daemon):
    reply = web.get(daemon, "/api/jobs", method="DELETE")
    assert (reply.status, reply.headers["Allow"]) == (405, "GET, HEAD")
    with contextlib.closing(web.connect(daemon)) as connection:
        assert web.request(connection, "/", method="HEAD").text == ""
        first = connection.sock
        for path in ("/api/jobs", "/", "/metrics"):
            policy = web.request(connection, path).headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'")
        assert connection.sock is first


def test_idle_and_garbled_clients_cannot_keep_a_probe_out(daemon):
    assert web.get(daemon, "/healthz").status == 200
    before = daemon.descriptors()
    openings = [b"", b"GET /hea", b"\x16\x03\x01", b"\0\xff\r\n\r\n", b"GET /" + b"x" * 50000]
    with contextlib.ExitStack() as stack:
        for opening in openings * 60:
            stack.enter_context(raw_connection(daemon)).sendall(opening)
        assert web.get(daemon, "/healthz").status == 200
        assert daemon.descriptors() <= before + 256
    eventually(lambda: daemon.descriptors() <= before)


def test_it_stops_cleanly_with_requests_under_way(daemon):
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            requests = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100
            stack.enter_context(raw_connection(daemon)).sendall(requests)
        daemon.stop()


@pytest.mark.parametrize("path", ["", "/job", "/job/map", "/job/ranks/1/shards"])
def test_a_reply_is_whole_or_refused_whichever_allocation_fails(start_daemon, tmp_path, path):
    (tmp_path / "count").write_bytes(bytes(8))
    with open(tmp_path / "count", "r+b") as file:
        countdown = mmap.mmap(file.fileno(), 8)
    program = BUILD / "tests/starve/topod-starved"
    daemon = start_daemon(*web.HTTP, program=program, env={"STARVE_FILE": tmp_path / "count"})
    model = {"layers": 50, "tensors": [{"name": "{layer}.w", "shape": [4]}]}
    daemon.connect().apply(job_spec(dp=50, hosts="gpu[1-50]", model=model))

    def timeless(reply):
        return reply.json() | {"now_unix_ms": 0}

    whole = timeless(web.get(daemon, f"/api/jobs{path}"))

    for nth in itertools.count(1):
        struct.pack_into("q", countdown, 0, nth)
        with contextlib.suppress(ConnectionError):
            reply = web.get(daemon, f"/api/jobs{path}")
            assert reply.status == 503 or timeless(reply) == whole
        if struct.unpack_from("q", countdown)[0] > 0:
            break
    countdown[:] = bytes(8)
    assert nth > 5
    assert timeless(web.get(daemon, f"/api/jobs{path}")) == whole


def test_without_an_access_file_another_sites_name_is_shown_no_job(daemon, client):
    client.apply(job_spec("chat"))
    for host in ("localhost:1", "127.0.0.1", "[::1]:1"):
        assert web.get(daemon, "/api/jobs/chat", host=host).status == 200
    assert web.get(daemon, "/api/jobs", host="localhost.example").status == 403
    assert "chat" not in web.get(daemon, "/metrics", host="localhost.example").text


def test_jobs_are_shown_only_to_their_readers(secured, authority):
    def get(path, **options):
        return web.get(secured, f"/api/jobs{path}", authority, **options)

    for name, caller in {
        "chat": {"token": "ada"},
        "private": {"identity": authority.issue("bo")},
    }.items():
        assert [job["name"] for job in get("", **caller).json()["jobs"]] == [name]
        for job in ("chat", "private", "nothing"):
            statuses = {get(f"/{job}{path}", **caller).status for path in DATA_PATHS}
            assert statuses == {200 if job == name else 403}

    for caller in ({}, {"token": "wrong"}, {"identity": authority.issue("cy")}):
        paths = ["", *(f"/chat{path}" for path in DATA_PATHS)]
        assert {get(path, **caller).status for path in paths} == {401}
    with pytest.raises((ssl.SSLError, ConnectionError)):
        get("", identity=authority.issue("bo", expired=True))
    secured.wait_for_log(r'audit action="connect".*HTTPS: certificate has expired')


def test_a_scrape_names_only_the_jobs_of_its_reader(secured):
    def jobs(**options):
        return [each for each in web.metrics(secured, **options) if "topod_job_ranks" in each]

    assert jobs() == []
    assert jobs(token="ada") == ['topod_job_ranks{job_name="chat"}']
    assert web.get(secured, "/metrics", token="wrong").status == 401
    scraped = web.metrics(secured)
    assert scraped["topod_jobs"] == 2
    days = (scraped["topod_tls_certificate_expiry_timestamp_seconds"] - time.time()) / 86400
    assert round(days) == 30


def test_from_another_machine_plain_http_serves_probes_and_takes_no_token(secured, authority):
    far = {"host": "topod.example:7480"}
    for path in ("/healthz", "/readyz", "/metrics"):
        assert web.get(secured, path, **far).status == 200
    page = web.get(secured, "/", **far)
    assert (page.status, page.headers["Location"]) == (307, "https://topod.example:7480/")
    for path in ("/api/jobs", "/metrics"):
        reply = web.get(secured, path, token="root", **far)
        assert (reply.status, "HTTPS" in reply.text) == (403, True)
        assert "chat" in web.get(secured, path, authority, token="root", **far).text


def test_plain_http_is_no_way_round_a_required_client_certificate(start_daemon, authority):
    tls = [*authority.server().daemon_flags, "--tls-client-ca", authority.cert]
    daemon, ada = start_daemon(*web.HTTP, *tls), authority.issue("ada")
    daemon.connect(credentials=authority.credentials(ada)).apply(job_spec("chat"))
    assert web.get(daemon, "/api/jobs").status == 403
    assert "chat" not in web.get(daemon, "/metrics").text
    assert "chat" in web.get(daemon, "/api/jobs", authority, ada).text
