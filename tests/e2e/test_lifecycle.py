"""Starting, health, waiting calls, limits on connections, and stopping."""

import contextlib
import re
import signal
import socket
import subprocess
import types

import pytest

from harness import web
from harness.paths import TOPOD, clean_environment
from harness.waiting import PATIENCE, eventually
from harness.wire import Client, job_spec, refused

SERVING, NOT_SERVING, SERVICE_UNKNOWN = 1, 2, 3
WAIT = {"worker": {"rank": 0}, "wait": True}


def run_topod(*flags, **env):
    return subprocess.run(
        [TOPOD, *flags],
        env=clean_environment(**env),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        (["--lisen", "x"], {}, "did you mean --listen?"),
        (["--threads", "0"], {}, '--threads takes a whole number from 1 to 256, not "0"'),
        (["--threads"], {}, "--threads needs a value"),
        (["--data-dir", "--insecure"], {}, "--data-dir needs a value"),
        (["--drain-delay=soon"], {}, "such as 30s"),
        (["--max-loop-bytes", "2TiB"], {}, "such as 80GiB"),
        (["--log-format", "xml"], {}, "text|json"),
        (["--tls-cert", "c"], {}, "--tls-key"),
        ([], {"TOPOD_KEEP_REVISIONS": "-1"}, "TOPOD_KEEP_REVISIONS takes a whole number"),
        ([], {"TOPOD_INSECURE": "maybe"}, "TOPOD_INSECURE takes 1 or 0"),
    ],
)
def test_wrong_usage_exits_2_and_names_the_flag(flags, env, words):
    result = run_topod(*flags, **env)
    assert result.returncode == 2
    assert words in result.stderr


def test_it_needs_no_set_up_and_flags_beat_the_environment(new_daemon, tmp_path):
    env = {
        "XDG_STATE_HOME": tmp_path / "state",
        "TOPOD_LISTEN": "nonsense",
        "TOPOD_LOG_FORMAT": "json",
    }
    with subprocess.Popen(
        [TOPOD, "--listen=127.0.0.1:0"],
        env=clean_environment(**env),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert any('"message":"ready"' in line for line in process.stderr)
        finally:
            process.terminate()
    assert process.returncode == 0
    assert any((tmp_path / "state" / "topod").iterdir())


def test_a_log_that_nobody_reads_loses_lines_and_stops_nothing(tmp_path):
    flags = ["--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", f"--data-dir={tmp_path}"]
    with subprocess.Popen(
        [TOPOD, *flags], env=clean_environment(), stderr=subprocess.PIPE, text=True
    ) as process:

        def read_until(pattern):
            return next(found for line in process.stderr if (found := re.search(pattern, line)))[1]

        try:
            listener = types.SimpleNamespace(http_address=read_until(r"HTTP on (\S+)"))
            with contextlib.closing(Client(read_until(r"listening on (\S+)"))) as client:
                while not (dropped := web.metrics(listener)["topod_log_lines_dropped_total"]):
                    for _ in range(200):
                        with refused("NOT_FOUND"):
                            client.call("DeleteJob", job="absent" * 40)
                assert int(read_until(r"dropped (\d+) lines")) == dropped
                assert client.apply(job_spec()).changed
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_second_daemon_on_the_folder_or_the_port_is_refused(daemon, client, tmp_path):
    same_folder = run_topod("--listen", "127.0.0.1:0", "--data-dir", daemon.data_dir)
    same_port = run_topod("--listen", daemon.address, "--data-dir", tmp_path / "other")
    assert (same_folder.returncode, same_port.returncode) == (1, 1)
    assert str(daemon.data_dir) in same_folder.stderr
    assert f"cannot listen on {daemon.address}: Address already in use" in same_port.stderr
    assert client.apply(job_spec()).changed


@pytest.mark.parametrize("flag", ["--listen", "--http-listen"])
def test_listening_beyond_loopback_needs_insecure(new_daemon, flag):
    daemon = new_daemon(flag, "0.0.0.0:0").launch()
    assert daemon.wait() == 1
    assert flag in daemon.log and "--insecure" in daemon.log
    assert "--insecure" in new_daemon(flag, "0.0.0.0:0", "--insecure").start().log


def test_ipv6_addresses_have_brackets(start_daemon):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    daemon = start_daemon("--listen", "[::1]:0")
    assert daemon.address.startswith("[::1]:")
    assert daemon.connect().call("Health.Check").status == SERVING


def test_health_knows_its_services(client):
    statuses = client.call("Health.List").statuses
    assert {"", "topod.v1.TopologyService", "topod.v1.AdminService"} <= set(statuses)
    for name in statuses:
        assert statuses[name].status == client.call("Health.Check", service=name).status == SERVING
    with refused("NOT_FOUND", "nothing"):
        client.call("Health.Check", service="nothing")
    watch = client.stream("Health.Watch", service="nothing")
    assert next(watch).status == SERVICE_UNKNOWN
    client.call("Health.Check")
    assert watch.is_active()


def test_the_health_listener_serves_nothing_else(start_daemon):
    with Client(start_daemon("--health-listen", "127.0.0.1:0").health_address) as probe:
        assert probe.call("Health.Check").status == SERVING
        with refused("UNIMPLEMENTED"):
            probe.call("ListJobs")


def test_sigterm_says_not_serving_and_then_ends_what_would_never_end(daemon, client):
    waiting = client.future("GetRank", job="absent", **WAIT)
    watch = client.stream("Health.Watch")
    assert next(watch).status == SERVING
    daemon.process.terminate()
    assert next(watch).status == NOT_SERVING
    for call in (lambda: next(watch), waiting.result):
        with refused("UNAVAILABLE", "shutting down"):
            call()
    assert daemon.wait() == 0


def test_it_serves_through_the_drain_delay_until_a_second_signal(start_daemon):
    daemon = start_daemon("--drain-delay", "1h")
    daemon.process.terminate()
    daemon.wait_for_log("draining")
    client = daemon.connect()
    assert client.call("Health.Check").status == NOT_SERVING
    assert client.apply(job_spec()).changed
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.wait() == 0


def test_a_drain_loses_no_write_that_it_acknowledged(daemon, client):
    calls = [client.future("ApplyJob", spec=job_spec(f"j{n}")) for n in range(100)]
    calls[0].result()
    daemon.stop()
    made = {call.result().job.spec.name for call in calls if not call.exception()}
    assert {job.spec.name for job in daemon.start().connect().call("ListJobs").jobs} == made


def test_a_worker_that_waits_is_answered_when_its_job_comes(daemon, client):
    calls = [daemon.connect().future("GetRank", job="job", **WAIT) for _ in range(4)]
    by_device = client.future("GetRank", job="job", worker={"device": "n2/0"}, wait=True)
    with refused("DEADLINE_EXCEEDED"):
        client.call("GetRank", job="job", timeout=0.05, **WAIT)
    client.apply(job_spec(dp=2))
    assert [call.result().rank_count for call in calls] == [2] * 4
    assert not by_device.done()
    client.apply(job_spec(dp=2, hosts="n[1-2]"))
    assert (by_device.result().revision, by_device.result().rank) == (2, 1)


def test_calls_past_the_limit_on_waiting_are_refused_until_there_is_room(start_daemon):
    client = start_daemon("--max-waiting-calls", 50).connect()
    calls = [client.future("GetRank", job=f"absent{n}", **WAIT) for n in range(51)]
    (extra,) = eventually(lambda: [call for call in calls if call.done()], "a refusal")
    with refused("RESOURCE_EXHAUSTED", "50", "--max-waiting-calls"):
        extra.result()
    for call in calls:
        call.cancel()
    late = client.future("GetRank", job="job", **WAIT)
    client.apply(job_spec())
    assert late.result().rank_count == 1


def test_more_connections_than_descriptors_keep_nobody_out(start_daemon):
    daemon = start_daemon(prefix=["prlimit", "--nofile=200:200"])
    host, port = daemon.address.rsplit(":", 1)
    idle = [socket.create_connection((host, int(port))) for _ in range(250)]
    try:
        daemon.wait_for_log("new connections wait")
        assert daemon.descriptors() < 200
        assert daemon.connect().apply(job_spec()).changed
    finally:
        for each in idle:
            each.close()


def test_costly_queries_take_turns_and_survive_cancels(client):
    tensor = {"name": "l{layer}", "shape": [64], "dtype": "F32", "splits": [{"axes": ["tp"]}]}
    for tp in (2, 4):
        client.apply(job_spec(tp=tp, dp=8, model={"layers": 16, "tensors": [tensor]}))
    calls = [client.future("PlanReshard", job="job", from_revision=1) for _ in range(60)]
    for call in calls[::2]:
        call.cancel()
    expected = client.call("PlanReshard", job="job", from_revision=1)
    assert expected.moved_bytes > 0
    assert all(call.result() == expected for call in calls[1::2])


@pytest.mark.parametrize("healed", [False, True])
def test_it_stops_while_etcd_is_out_of_reach(start_daemon, etcd, healed):
    link = etcd.relay()
    daemon = start_daemon("--store", etcd.url(addresses=[link.address]), "--store-timeout", "3s")
    link.cut()
    with refused("UNAVAILABLE"):
        daemon.connect().apply(job_spec())
    if healed:
        link.heal()
    daemon.process.terminate()
    assert daemon.wait() == 0
