"""How attempts and replicas are shown: by topoctl runs, status and watch, and in the metrics."""

import json
import subprocess

import pytest

from harness import web
from harness.hosts import join
from harness.hosts import launch as start_attempt
from harness.launch import sh
from harness.paths import tool
from harness.waiting import eventually
from harness.wire import job_spec

CAUSE = "rank 3 exited with code 7: \033[31mOOM"


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(*web.HTTP)


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.fixture
def restarted(client):
    """The hosts of a job whose second attempt is running."""
    client.apply(job_spec("chat", tp=2, dp=2, hosts="gpu[1-2]", devices_per_host=2))
    hosts = [join(client, "chat", name, max_restarts=3) for name in ("gpu1", "gpu2")]
    start_attempt(hosts, 1)
    hosts[1].report("FAILED", cause=CAUSE, exit_code=7, failed_ranks=[3])
    start_attempt(hosts, 2)
    return hosts


def test_runs_lists_attempts_newest_first(daemon, restarted):
    second, first = daemon.ctl_json("runs", "chat")["attempts"]
    assert (first["attempt"], first["revision"], first["cause"]) == (1, 1, f"gpu2: {CAUSE}")
    assert (first["failed_host"], first["failed_ranks"]) == ("gpu2", [3])
    assert (second["run_id"], second["attempt"], second["end_unix_ms"]) == (first["run_id"], 2, 0)
    assert 0 < first["start_unix_ms"] <= first["end_unix_ms"] <= second["start_unix_ms"]

    shown = daemon.ctl("runs", "chat").stdout
    heading, newer, older, _, _, total = rows(shown)
    assert heading == "RUN ATTEMPT REVISION STARTED LENGTH OUTCOME HOST RANKS CAUSE"
    assert newer.endswith("s running") and "s worker failed gpu2 3 gpu2: rank 3 exited" in older
    assert total.startswith("worker failed 1") and "\033" not in shown


def test_runs_says_when_there_is_nothing_to_list(daemon, client):
    client.apply(job_spec("chat"))
    assert daemon.ctl("runs", "chat").stdout == "chat has not been run\n"
    assert daemon.ctl_json("runs", "chat")["attempts"] == []
    assert "leave out --replica" in daemon.ctl("runs", "chat", "--replica", 0, check=False).stderr
    assert daemon.ctl("runs", "other", check=False).returncode == 1


def test_status_says_why_a_run_was_restarted(daemon, restarted):
    shown = daemon.ctl("status", "chat").stdout
    assert "Run running, restart 1 of 3" in rows(shown)
    assert "after gpu2: rank 3 exited with code 7" in shown


def test_status_and_watch_say_where_an_engine_serves(daemon, client):
    client.apply(job_spec("chat"))
    host = join(client, "chat", "gpu1", address="fd00::1")
    host.report("READY", host.step("WAIT").attempt, master_port=29500, ports=[8000, 29501])
    host.step("RUN")
    assert "Serves at [fd00::1]:8000" in rows(daemon.ctl("status", "chat").stdout)
    assert daemon.ctl("watch", "chat", "--count", 1).stdout.endswith("running  at [fd00::1]:8000\n")


def test_metrics_count_failures_and_lost_time_by_cause(daemon, client, restarted):
    def series(name, cause):
        return f'topod_job_{name}_total{{job_name="chat",cause="{cause}"}}'

    second, first = client.call("ListRuns", job="chat").attempts
    wanted = {
        series("failures", "worker_failed"): 1,
        series("failures", "hung"): 0,
        series("lost_seconds", "worker_failed"): (second.start_unix_ms - first.end_unix_ms) / 1000,
        'topod_job_state{job_name="chat",state="running"}': 1,
    }
    assert wanted.items() <= web.metrics(daemon).items()

    client.apply(job_spec("chat", tp=4, hosts="gpu[1-2]", devices_per_host=2), force=True)
    start_attempt(restarted, 3)
    daemon.restart()

    def failures():
        """None are given until the job is loaded, rather than zeros."""
        return [n for name, n in web.metrics(daemon).items() if name.startswith("topod_job_fail")]

    assert sum(eventually(failures)) == 1


def test_each_replica_is_shown(daemon, launch, background):
    listed = ("--hosts", "n[0-2]", "--devices-per-host", 1)
    daemon.ctl("apply", "job", "--dp", 3, *listed, "--independent-replicas")
    person = background(daemon.address, "watch", "job")
    script = background(daemon.address, "watch", "job", "-o", "json")
    launch("n0", sh("exec sleep 600"), "--address", "127.0.0.1")
    launch("n1", sh("exit 9")).exits(9)
    eventually(lambda: "1 replica running, 1 failed, 1 waiting" in "".join(person.lines))

    port = daemon.ctl_json("status", "job")["replicas"][0]["master_port"]
    cause = "n1: rank 1 exited with code 9"
    table = rows(daemon.ctl("status", "job").stdout.partition("REPLICA")[2])[1:]
    assert table[0].endswith(f"127.0.0.1:{port} running") and table[2] == "2 waiting"
    assert table[1].endswith(f"failed: {cause}")
    eventually(lambda: f"  replica 1  failed: {cause}" in person.lines)
    assert person.lines.count(f"  replica 0  running  at 127.0.0.1:{port}") == 1
    eventually(lambda: json.loads(script.lines[-1])["replicas"][0]["master_port"] == port)

    (attempt,) = daemon.ctl_json("runs", "job", "--replica", 1)["attempts"]
    assert (attempt["replica"], attempt["failed_ranks"]) == (1, [1])
    assert sorted(row[0] for row in rows(daemon.ctl("runs", "job").stdout)[:3]) == ["0", "1", "R"]

    wanted = {
        'topod_replica_running{job_name="job",replica="0"}': 1,
        'topod_replica_running{job_name="job",replica="1"}': 0,
        'topod_replica_failures_total{job_name="job",replica="1",cause="worker_failed"}': 1,
        'topod_job_failures_total{job_name="job",cause="worker_failed"}': 1,
    }
    assert wanted.items() <= web.metrics(daemon).items()
    text = web.get(daemon, "/metrics").text
    subprocess.run([tool("promtool"), "check", "metrics"], input=text, text=True, check=True)
