"""Faults of the daemon, its store and the way to them, under runs of real launchers.

tests/sim tries these in every order. With TOPOD_TEST_LONG they last as long as in a real cluster.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time

import pytest

from harness.hosts import join, wait_for_status
from harness.launch import is_alive, sh
from harness.paths import tool
from harness.relay import Relay
from harness.swarm import Swarm
from harness.waiting import eventually
from harness.wire import job_spec, refused

LONG = "TOPOD_TEST_LONG" in os.environ
BRISK = () if LONG else ("--host-timeout", "5s", "--grace-period", "1s")
# Longer than any wait after which a daemon or a launcher acts.
OUTAGE = 60 if LONG else 12
QUOTA = "--quota-backend-bytes=1000000"

WORKER = sh("echo $$ $RANK; until [ -e go ]; do ! rm fail.$RANK 2>&- || exit 3; sleep 0.1; done")


class Cluster:
    """The launchers of one job, by host."""

    def __init__(self, launch, folder):
        self._launch, self.folder, self.hosts = launch, folder, {}

    def add(self, names, server, *flags):
        flags = "--address", "127.0.0.1", "--max-restarts", 2, *flags
        self.hosts |= {name: self._launch(name, WORKER, *flags, server=server) for name in names}
        return self

    def workers(self, names, starts=1):
        """Waits until each has started so often, and returns the ids of their latest workers."""
        return [int(self.hosts[name].wait_for_lines(starts)[-1].split()[0]) for name in names]

    def rank(self, name, starts=1):
        return int(self.hosts[name].wait_for_lines(starts)[-1].split()[1])

    def all_say(self, text):
        for each in self.hosts.values():
            each.wait_for_log(text)

    def finish(self):
        """Lets the workers succeed, and returns how often each host has started one."""
        (self.folder / "go").touch()
        return {name: len(each.exits()) for name, each in self.hosts.items()}


@pytest.fixture
def cluster(launch, tmp_path):
    return Cluster(launch, tmp_path)


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(*BRISK)


@pytest.fixture
def relay(daemon):
    with contextlib.closing(Relay(daemon.address)) as made:
        yield made


@pytest.fixture
def nginx(daemon, tmp_path):
    """The address of a proxy, which answers HTTP/2's pings itself."""
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = reserved.getsockname()
        folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        (tmp_path / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; {"".join(f"{each}_temp_path .;" for each in folders)}
                server {{
                    listen 127.0.0.1:{address[1]} http2;
                    location / {{ grpc_pass grpc://{daemon.address}; }}
                }}
            }}""")
        command = [tool("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
        with subprocess.Popen(command) as process:
            yield f"127.0.0.1:{address[1]}"
            process.kill()


def outcomes(daemon):
    """Of the job's attempts, oldest first."""
    attempts = daemon.connect().call("ListRuns", job="job").attempts
    return [each.cause for each in reversed(attempts)]


# ---- One host ----


@pytest.mark.parametrize("fault", ["cut", "frozen"])
def test_the_workers_of_a_replaced_host_end(fault, daemon, client, relay, cluster):
    client.apply(job_spec(dp=2, hosts="a,b,s"))
    cluster.add("as", daemon.address).add("b", relay.address)
    (stray,) = cluster.workers("b")
    cluster.hosts["s"].wait_for_log("standing by")
    lost = cluster.hosts["b"].process
    relay.cut() if fault == "cut" else lost.send_signal(signal.SIGSTOP)
    assert cluster.rank("s") == 1
    eventually(lambda: not is_alive(stray))

    relay.heal() if fault == "cut" else lost.send_signal(signal.SIGCONT)
    cluster.hosts["b"].wait_for_log("was replaced")
    assert cluster.finish() == {"a": 2, "b": 1, "s": 1}


def test_behind_a_proxy_a_frozen_launcher_is_lost(daemon, client, nginx, cluster):
    client.apply(job_spec(dp=2, hosts="a,b,s"))
    cluster.add("abs", nginx).workers("ab")
    cluster.hosts.pop("b").process.send_signal(signal.SIGSTOP)
    assert cluster.rank("s") == 1
    assert cluster.finish() == {"a": 2, "s": 1}
    assert outcomes(daemon)[0].startswith("b was lost")


def test_a_host_that_an_operator_replaces_has_not_failed(daemon, client, cluster):
    client.apply(job_spec(dp=2, hosts="a,b,s"))
    cluster.add("abs", daemon.address).workers("ab")
    cluster.hosts["s"].wait_for_log("standing by")
    daemon.ctl("replace", "job", "b")
    cluster.hosts["b"].exits(0, "host b was replaced by s")
    assert cluster.rank("s") == 1
    assert cluster.finish() == {"a": 2, "b": 1, "s": 1}


def test_a_host_that_was_lost_has_ranks_again_when_the_job_grows(daemon, client, cluster):
    client.apply(job_spec(dp=3))
    cluster.add("abc", daemon.address).workers("abc")
    cluster.hosts.pop("b").kill()
    wait_for_status(client, "job", missing="b")
    daemon.ctl("update", "job", "--dp", 2, "--force")
    cluster.workers("ac", starts=2)
    cluster.add("b", daemon.address).hosts["b"].wait_for_log("standing by")
    daemon.ctl("update", "job", "--dp", 3, "--force")
    assert sorted([cluster.rank("a", 3), cluster.rank("b"), cluster.rank("c", 3)]) == [0, 1, 2]
    assert cluster.finish() == {"a": 3, "b": 1, "c": 3}


# ---- All hosts ----


def test_a_run_outlasts_a_cut_between_all_its_hosts_and_the_daemon(client, relay, cluster):
    client.apply(job_spec(dp=2, hosts="a,b,s"))
    cluster.add("abs", relay.address).workers("ab")
    relay.cut()
    wait_for_status(client, "job", missing="a,b")
    time.sleep(OUTAGE)
    relay.heal()
    wait_for_status(client, "job", present="a,b", spare="s")
    assert cluster.finish() == {"a": 1, "b": 1, "s": 0}


@pytest.mark.parametrize("again", ["xy", "bx", "ab"])
def test_a_job_whose_launchers_were_all_killed_starts_afresh(again, start_daemon, cluster):
    daemon = start_daemon("--grace-period", "1h")
    client = daemon.connect()
    client.apply(job_spec(dp=2))
    cluster.add("ab", daemon.address).workers("ab")
    old = client.call("GetStatus", job="job").run
    # Neither may see the other go.
    for each in cluster.hosts.values():
        each.process.send_signal(signal.SIGSTOP)
    while cluster.hosts:
        cluster.hosts.popitem()[1].kill()
    wait_for_status(client, "job", missing="a,b")

    cluster.add(again, daemon.address).workers(again)
    status = client.call("GetStatus", job="job")
    assert (status.run.id != old.id, status.run.restart_count, status.refused.count) == (True, 0, 0)
    assert cluster.finish() == dict.fromkeys(again, 1)


def test_hosts_that_go_together_are_replaced_in_one_revision(start_daemon):
    count = 800
    daemon = start_daemon("--grace-period", "100ms")
    client = daemon.connect()
    client.apply(job_spec(dp=count, hosts=f"n[1-{count}],s[1-{count}]"))
    with Swarm(daemon.address) as spares:
        with Swarm(daemon.address) as hosts:
            for swarm, prefix in (hosts, "n"), (spares, "s"):
                for number in range(1, count + 1):
                    host = {"name": f"{prefix}{number}", "process_id": "p"}
                    swarm.open("Join", job="job", host=host)
                swarm.until(lambda stream: stream.count)
        spares.until(lambda stream: stream.latest.ranks)
    assert {stream.latest.revision for stream in spares.streams} == {2}


# ---- The store ----


def test_a_run_outlasts_a_full_etcd_and_the_restart_of_a_replica(start_etcd, start_daemon, cluster):
    etcd = start_etcd(QUOTA)
    one, two = (start_daemon("--store", etcd.url(), "--store-lease", "5s", *BRISK) for _ in "12")
    client = two.connect()
    client.apply(job_spec(dp=2, hosts="a,b,s"))
    cluster.add("a", f"{one.address},{two.address}").add("bs", two.address).workers("ab")
    etcd.members[0].fill()
    one.restart()
    time.sleep(OUTAGE)
    etcd.members[0].free()
    eventually(lambda: one.ctl("apply", "other", "--dp", 1, check=False).returncode == 0)
    wait_for_status(client, "job", present="a,b")
    time.sleep(OUTAGE / 4)
    assert cluster.finish() == {"a": 1, "b": 1, "s": 0}


def test_workers_that_end_while_etcd_is_full_give_their_result(start_etcd, start_daemon, cluster):
    etcd = start_etcd(QUOTA)
    daemon = start_daemon("--store", etcd.url())
    daemon.connect().apply(job_spec(dp=2, hosts="a,b"))
    cluster.add("ab", daemon.address, "--timeout", "8s").workers("ab")
    etcd.members[0].fill()
    (cluster.folder / "fail.1").touch()
    cluster.hosts["b"].wait_for_log("exited with code 3")
    (cluster.folder / "go").touch()
    cluster.hosts["a"].exits(0, "the store could not record it", "etcd is full")
    cluster.hosts["b"].exits(3, "the store could not record it", "etcd is full")


def test_refused_joins_cost_the_store_little(etcd, start_daemon):
    relay, sent = etcd.relay(), []
    client = start_daemon("--store", etcd.url(addresses=[relay.address])).connect()
    client.apply(job_spec(hosts="a"))
    relay.on_request = lambda data: sent.append(b"stranger" in data and len(data)) or data
    for number in range(100):
        with refused("FAILED_PRECONDITION", "not one of"):
            join(client, "job", f"stranger{number}")
    assert len(client.call("GetStatus", job="job").refusals) == 100
    eventually(lambda: b"stranger99" in b"".join(etcd.members[0].read("/topod/").values()))
    assert sum(sent) < 100 * 1000


@pytest.mark.parametrize("hosts", [{"hosts": "a,b"}, {}], ids=["listed", "dealt"])
def test_a_run_outlasts_the_loss_of_the_store_but_not_a_delete(hosts, daemon, client, cluster):
    client.apply(job_spec(dp=2, **hosts))
    daemon.ctl("backup", backup := cluster.folder / "backup")
    workers = cluster.add("ab", daemon.address).workers("ab")
    run = client.call("GetStatus", job="job").run.id
    daemon.stop()
    shutil.rmtree(daemon.data_dir)
    daemon.start()
    cluster.all_say("the store has lost job job")
    daemon.ctl("restore", backup)
    cluster.all_say("the daemon is back")
    assert daemon.connect().call("GetStatus", job="job").run.id == run
    assert cluster.workers("ab") == workers and all(map(is_alive, workers))

    daemon.ctl("delete", "job", "--force")
    for each in cluster.hosts.values():
        each.exits(1, "job job was deleted")
    assert not any(map(is_alive, workers))


@pytest.mark.parametrize("hosts", [{"hosts": "a,b"}, {}], ids=["listed", "dealt"])
def test_a_failure_is_noticed_after_the_store_has_gone_back(hosts, daemon, client, cluster):
    client.apply(job_spec(dp=2, **hosts))
    daemon.stop()
    shutil.copytree(daemon.data_dir, older := cluster.folder / "older")
    cluster.add("ab", daemon.start().address).workers("ab")
    daemon.stop()
    shutil.rmtree(daemon.data_dir)
    older.rename(daemon.data_dir)
    daemon.start()
    cluster.all_say("the daemon is back")

    (cluster.folder / "fail.1").touch()
    cluster.workers("ab", starts=2)
    assert cluster.finish() == {"a": 2, "b": 2}
    assert outcomes(daemon) == ["b: rank 1 exited with code 3", ""]


# ---- Replicas ----


def test_hosts_leave_a_frozen_replica_for_another_at_the_same_address(etcd, start_daemon, cluster):
    one, two = (start_daemon("--store", etcd.url(), *BRISK) for _ in "12")
    client = two.connect()
    client.apply(job_spec(dp=2, hosts="a,b"))
    with contextlib.closing(Relay(one.address)) as balancer:
        cluster.add("ab", balancer.address).workers("ab")
        balancer.balance(one.address, two.address)
        one.process.send_signal(signal.SIGSTOP)
        cluster.all_say("the daemon is back")
        wait_for_status(client, "job", present="a,b")
        assert cluster.finish() == {"a": 1, "b": 1}
