"""The Python package against real daemons."""

import concurrent.futures
import contextlib
import dataclasses
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
from google.protobuf import descriptor_pb2

from harness.package import PACKAGE, topod
from harness.paths import ROOT, clean_environment
from harness.relay import Relay
from harness.waiting import PATIENCE, eventually
from harness.wire import job_spec

SPLIT = {"axes": ["tp"], "rule": "SPLIT_RULE_EVEN"}
MODEL = {
    "layers": 2,
    "tensors": [{"name": "l.{layer}", "shape": [8, 2], "dtype": "F32", "splits": [SPLIT]}],
}
CHAT = job_spec("chat", tp=2, dp=2, hosts="gpu[1-2]", devices_per_host=2, model=MODEL)


@pytest.fixture(autouse=True)
def no_inherited_settings(monkeypatch):
    for name in set(os.environ) - set(clean_environment()) | {"RANK"}:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def chat(daemon, client):
    client.apply(CHAT)
    with topod.connect(daemon.address, job="chat", timeout=PATIENCE) as connected:
        yield connected


def refusal(call, *args, **options):
    with pytest.raises(topod.Error) as caught:
        call(*args, **options)
    return str(caught.value)


def test_queries_are_plain_dataclasses(chat):
    me = chat.rank(device="gpu2/1", list_ranks=True)
    assert (me.rank, me.host, me.layers, me.parallelism.data_parallel_rank) == (
        3,
        "gpu2",
        (0, 1),
        1,
    )
    assert dataclasses.asdict(me.group("dp")) == {
        "name": "dp",
        "id": 1,
        "size": 2,
        "index": 1,
        "first_rank": 1,
        "strides": ({"size": 2, "step": 2},),
        "ranks": (1, 3),
    }
    groups = chat.groups("dp")
    assert (groups.ranks, groups.group) == (((0, 2), (1, 3)), None)
    assert groups.iota == topod.Iota(2, 2, (2, 2), (1, 0))
    assert chat.groups(["tp", "dp"], rank=1).group.ranks == (0, 2, 1, 3)

    (shard,) = chat.shards(1, tensors=["l.1"])
    assert shard == topod.Shard(
        "l.1", 1, (4, 2), (topod.Box((4, 0), (4, 2), (0, 0)),), "F32", (8, 2)
    )
    assert shard.boxes[0].slices == (slice(4, 8), slice(0, 2))
    tensor = chat.tensor("l.1")
    assert (tensor.shards[1], tensor.strategy[0].rule, tensor.total_elements) == (shard, "even", 16)
    assert chat.devices().device == ("gpu1/0", "gpu1/1", "gpu2/0", "gpu2/1")
    assert topod.Axis("tp", 2, "tensor") in chat.job().axes
    assert chat.jobs() == ["chat"] and chat.healthy()


def test_a_reshard_names_each_source(chat, client):
    client.apply(CHAT | {"parallelism": {"data_parallel_size": 4}})
    plan = chat.reshard(1, 2, rank=2)
    assert (plan.kept_bytes, plan.moved_bytes) == (64, 64)
    sources = [(each.source, each.source_device) for each in plan.transfers]
    assert sources == [("kept", "gpu2/0"), ("device", "gpu2/1")] * 2


def test_pages_are_joined(chat, client):
    client.apply(job_spec("big", dp=131072, hosts="gpu[1-16384]", devices_per_host=8))
    devices = chat.devices(job="big")
    assert (len(devices.device), devices.device[-1]) == (131072, "gpu16384/7")


def test_refusals_carry_their_code(chat):
    assert refusal(chat.rank, 0, job="absent").startswith("NOT_FOUND: ")
    assert refusal(chat.rank, 4).startswith("OUT_OF_RANGE: ")
    assert refusal(chat.rank, -1).startswith("INVALID_ARGUMENT: ")
    assert "topoctl exec" in refusal(chat.rank)
    assert "it has dp, pp" in refusal(chat.rank(0).group, "zz")
    chat.close()
    assert "closed" in refusal(chat.rank, 0)


def test_the_environment_names_the_worker_and_pins_its_revision(daemon, client, monkeypatch):
    client.apply(CHAT)
    client.apply(job_spec("chat", tp=4))
    client.apply(job_spec("other", tp=4))
    settings = {
        "TOPOD_SERVER": daemon.address,
        "TOPOD_JOB": "chat",
        "TOPOD_REVISION": "1",
        "RANK": "3",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with topod.connect() as worker:
        assert (worker.rank().rank, worker.rank().revision) == (3, 1)
        assert worker.rank(revision=0).revision == worker.rank(newest=True).revision == 2
        assert "no worker" in refusal(worker.rank, job="other")


@pytest.mark.parametrize(
    "options, words",
    [
        ({"server": "http://host:1"}, "HOST:PORT"),
        ({"server": "::1:7433"}, "[IPV6]:PORT"),
        ({"server": "host:70000"}, "HOST:PORT"),
        ({"ca_file": "/absent.pem"}, "/absent.pem"),
        ({"ca_file": __file__.replace("test_python", "conftest")}, "not a PEM file"),
        ({"token": "two words"}, "one word"),
        ({"timeout": 0}, "more than 0"),
    ],
)
def test_bad_settings_are_refused_at_once(options, words):
    assert words in refusal(topod.connect, **options)


def test_a_call_waits_for_the_daemon(daemon, chat):
    daemon.stop()
    assert not chat.healthy()
    with topod.connect(daemon.address, timeout=0.2) as hasty:
        assert daemon.address in refusal(hasty.jobs)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        answer = pool.submit(chat.rank, 2)
        daemon.start()
        assert answer.result().device == "gpu2/0"


def test_tls_tokens_and_certificates(start_daemon, authority, tmp_path):
    (tmp_path / "access").write_text("ada operator * cert:ada.example\nbo reader * token:s3cret\n")
    (tmp_path / "token").write_text("s3cret\r\n", encoding="utf-16")
    flags = ["--tls-client-ca", authority.cert, "--access-file", tmp_path / "access"]
    daemon = start_daemon(*authority.server().daemon_flags, *flags)
    ada = authority.issue("ada.example")

    def jobs(server=daemon.address, **options):
        with topod.connect(
            server, **{"ca_file": authority.cert, "timeout": PATIENCE} | options
        ) as one:
            return one.jobs()

    daemon.ctl("apply", "chat", "--tp", 2, "--ca", authority.cert, *ada.client_flags)
    assert jobs(cert_file=ada.cert, key_file=ada.key) == ["chat"]
    assert jobs(daemon.address.replace("127.0.0.1", "localhost"), token="s3cret") == ["chat"]
    assert jobs(token_file=tmp_path / "token") == ["chat"]
    assert refusal(jobs, token="wrong").startswith("UNAUTHENTICATED")
    assert "other.example" in refusal(jobs, token="s3cret", server_name="other.example")
    stranger = type(authority)(tmp_path / "stranger")
    assert "verify" in refusal(jobs, token="s3cret", ca_file=stranger.cert).lower()


def test_a_watch_outlasts_the_daemon_and_ends_with_the_job(daemon, chat):
    states = chat.watch()
    first = next(states)
    assert (first.revision, first.ready, first.run) == (1, False, None)
    daemon.restart()
    daemon.ctl("update", "chat", "--dp", 1, "--force")
    assert next(states).revision == 2
    assert next(chat.watch(resume_token=first.resume_token)).revision == 2
    daemon.ctl("delete", "chat", "--force")
    assert refusal(next, states).startswith("NOT_FOUND")


def test_a_host_is_present_until_it_leaves(daemon, chat):
    with chat.join(host="gpu2", expect={"tp": 2}) as second:
        assert second.seat.ranks == (2, 3)
        assert "gpu1 (ranks 0-1)" in refusal(second.wait_until_ready, timeout=0)
        assert "tp" in refusal(chat.join, host="gpu1", expect={"tp": 4})
        with chat.join(host="gpu1"):
            assert second.wait_until_ready().devices == ("gpu2/0", "gpu2/1")
            daemon.restart()
            eventually(lambda: chat.status().present.names == "gpu[1-2]")
    eventually(lambda: chat.status().present.count == 0)


def test_runs_say_why_each_attempt_ended(daemon, chat, launch):
    assert chat.runs().attempts == ()
    daemon.ctl("apply", "job", "--tp", 2)
    launch("a", ["sh", "-c", "[ $RANK = 1 ] && exit 9; exec sleep 600"], "--devices", 2).exits(9)
    runs = chat.runs("job")
    (attempt,), (total,) = runs.attempts, runs.totals
    assert (attempt.outcome, attempt.failed_host, attempt.failed_ranks) == (
        "worker_failed",
        "a",
        (1,),
    )
    assert (total.outcome, total.count) == ("worker_failed", 1)
    assert chat.status("job").run.failed_ranks == (1,)


def test_calls_joins_and_watches_move_to_another_replica(start_daemon, etcd):
    first, second = (start_daemon("--store", etcd.url()) for _ in range(2))
    first.connect().apply(CHAT)
    second.stop()
    with (
        topod.connect(f"{first.address},{second.address}", job="chat", timeout=PATIENCE) as chat,
        chat.join(host="gpu1"),
    ):
        states = chat.watch()
        assert next(states).revision == chat.rank(0).revision == 1
        second.start()
        first.kill()
        second.ctl("update", "chat", "--dp", 1, "--force")
        assert next(state for state in states if state.ready).revision == 2
        assert chat.rank(0).rank_count == 2


def test_a_replica_that_hangs_is_left(start_daemon):
    first, second = start_daemon(), start_daemon()
    second.connect().apply(CHAT)
    second.stop()
    with topod.connect(f"{first.address},{second.address}", timeout=6) as client:
        assert client.jobs() == []
        second.start()
        first.process.send_signal(signal.SIGSTOP)
        assert client.jobs() == ["chat"]


def test_a_slow_answer_counts_while_there_is_time(daemon, client):
    client.apply(CHAT)

    def slowly(data):
        if b"chat" in data:
            time.sleep(2.2)
        return data

    with (
        contextlib.closing(Relay(daemon.address)) as first,
        contextlib.closing(Relay(daemon.address)) as second,
        topod.connect(f"{first.address},{second.address}", timeout=6) as patient,
    ):
        first.on_reply = second.on_reply = slowly
        assert patient.jobs() == ["chat"]


def test_a_failed_call_names_the_cause_of_its_last_try():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(lambda: silent.accept()[0].close())
            with topod.connect(address, timeout=2) as client:
                said = refusal(client.jobs)
    assert said.startswith("DEADLINE_EXCEEDED") and f"{address}: Deadline Exceeded" in said


def test_a_client_never_goes_back_in_time(start_daemon, etcd):
    link = etcd.relay()
    fresh, stale = (
        start_daemon("--store", etcd.url()),
        start_daemon("--store", f"etcd://{link.address}"),
    )
    stale.connect().apply(CHAT)
    link.cut()
    fresh.ctl("update", "chat", "--dp", 1)
    stale.process.send_signal(signal.SIGSTOP)
    with topod.connect(f"{fresh.address},{stale.address}", job="chat", timeout=PATIENCE) as chat:
        assert chat.rank(0).revision == 2
        stale.process.send_signal(signal.SIGCONT)
        fresh.kill()
        assert stale.connect().call("GetRank", job="chat", worker={"rank": 0}).revision == 1
        with concurrent.futures.ThreadPoolExecutor() as pool:
            answer = pool.submit(chat.rank, 0)
            assert not concurrent.futures.wait([answer], timeout=0.5).done
            link.heal()
            assert answer.result().revision == 2


def test_the_kept_descriptors_are_those_of_the_schemas(tmp_path):
    def described(path):
        return descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes())

    subprocess.run([PACKAGE / "update-schema", tmp_path / "schema"], check=True)
    same = described(tmp_path / "schema") == described(PACKAGE / "topod" / "schema.binpb")
    assert same, "run client/python/update-schema"


def test_the_checkout_and_the_folder_describe_one_package():
    at_root = (ROOT / "pyproject.toml").read_text()
    located = 'package-dir = { "" = "client/python" }\n'
    assert at_root.replace(located, "").endswith((PACKAGE / "pyproject.toml").read_text())


@pytest.mark.heavy
@pytest.mark.parametrize("folder", [".", "client/python"])
def test_pip_installs_it_with_its_types(daemon, client, tmp_path, folder):
    pytest.importorskip("pip")
    pytest.importorskip("wheel")
    client.apply(CHAT)
    shutil.copytree(PACKAGE, tmp_path / "checkout/client/python")
    shutil.copy(ROOT / "pyproject.toml", tmp_path / "checkout")
    source, site = tmp_path / "checkout" / folder, tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True
    )
    assert (site / "topod" / "py.typed").exists()
    script = "import topod; print(topod.connect().rank(2, job='chat').device)"
    environment = clean_environment(PYTHONPATH=site, TOPOD_SERVER=daemon.address)
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=site)
        == b"gpu2/0\n"
    )
