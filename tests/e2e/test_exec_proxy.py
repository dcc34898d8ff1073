"""Workers ask through their launcher's connection, and never depend on it."""

import hashlib
import os
import signal
import sys

import pytest

from harness import web
from harness.launch import sh
from harness.package import PACKAGE
from harness.paths import TOPOCTL
from harness.wire import job_spec

UNTIL_GO = "echo waiting; until [ -e go ]; do sleep 0.05; done"
# Each prints the worker's device.
ASK = {
    "C": f"{TOPOCTL} rank job --rank $RANK -o yaml | sed -n 's/^device: //p'",
    "Python": f"{sys.executable} -c 'import topod; print(topod.connect().rank().device)'",
}
ENVIRONMENT = {"PYTHONPATH": PACKAGE}
both_clients = pytest.mark.parametrize("ask", ASK.values(), ids=ASK)


def opened(daemon):
    return web.metrics(daemon)["topod_connections_opened_total"]


def answered(daemon, method):
    series = web.metrics(daemon).items()
    return sum(n for name, n in series if name.startswith("topod_calls") and f'"{method}"' in name)


def access_file(path, *tokens):
    digests = (hashlib.sha256(token.encode()).hexdigest() for token in tokens)
    path.write_text("".join(f"u{each[:8]} operator * sha256:{each}\n" for each in digests))
    return path


@both_clients
def test_a_host_and_its_workers_make_one_tls_connection(
    start_daemon, authority, launch, tmp_path, ask
):
    access = access_file(tmp_path / "access", "secret")
    flags = ["--access-file", access, "--http-listen", "127.0.0.1:0"]
    daemon = start_daemon(*authority.server().daemon_flags, *flags)
    environment = ENVIRONMENT | {"TOPOD_CA": authority.cert, "TOPOD_TOKEN": "secret"}
    daemon.ctl("apply", "job", "--tp", 2, env=environment)
    before = opened(daemon)
    host = launch("a", sh(ask), "--devices", 2, server=daemon.address, env=environment)
    assert sorted(host.exits()) == ["a/0", "a/1"]
    assert opened(daemon) == before + 1

    # The launcher's token gives a worker nothing.
    stranger = sh(f"TOPOD_TOKEN=wrong {ask}")
    host = launch("a", stranger, "--devices", 2, server=daemon.address, env=environment)
    host.process.wait()
    assert host.lines == [] and "token" in host.log


@both_clients
def test_a_worker_that_names_another_daemon_gets_that_ones_answer(
    client, start_daemon, launch, ask
):
    other = start_daemon()
    client.apply(job_spec())
    other.connect().apply(job_spec(hosts="elsewhere", devices_per_host=1))
    worker = sh(f"export TOPOD_SERVER={other.address} TOPOD_REVISION=1; {ask}")
    assert launch("a", worker, "--devices", 1, env=ENVIRONMENT).exits() == ["elsewhere/0"]


@both_clients
def test_a_worker_is_answered_while_its_launcher_is_frozen(client, launch, tmp_path, ask):
    client.apply(job_spec())
    host = launch("a", sh(f"{UNTIL_GO}; {ask}"), "--devices", 1, env=ENVIRONMENT)
    host.wait_for_lines(1)
    os.kill(host.process.pid, signal.SIGSTOP)
    (tmp_path / "go").touch()
    assert host.wait_for_lines(2)[1] == "a/0"
    os.kill(host.process.pid, signal.SIGCONT)
    host.exits()


@both_clients
def test_a_worker_waits_for_a_daemon_that_is_restarting(daemon, client, launch, tmp_path, ask):
    client.apply(job_spec())
    host = launch("a", sh(f"{UNTIL_GO}; echo asking; {ask}"), "--devices", 1, env=ENVIRONMENT)
    host.wait_for_lines(1)
    daemon.kill()
    (tmp_path / "go").touch()
    host.wait_for_lines(2)
    daemon.start()
    assert host.exits()[2] == "a/0"


def python(script):
    return [sys.executable, "-c", f"import os, time, topod\nclient = topod.connect()\n{script}"]


def test_a_host_asks_the_daemon_once_what_all_its_workers_ask(start_daemon, launch):
    """tests/bench/hosts.c plays these questions, which are those of topod.torch.process_groups."""
    daemon = start_daemon("--http-listen", "127.0.0.1:0")
    daemon.connect().apply(job_spec(tp=2, pp=2))
    script = """if True:
        from topod._grid import World
        world, rank = World(client), client.rank().rank
        groups = [world.group_of(rank, axis).ranks for axis in ("tp", "pp")]
        os.write(1, f"{rank} {groups}\\n".encode())
    """
    flags = {"server": daemon.address, "env": ENVIRONMENT}
    hosts = [launch(name, python(script), "--devices", 2, **flags) for name in "ab"]
    assert sorted(line for host in hosts for line in host.exits()) == [
        "0 [(0, 1), (0, 2)]",
        "1 [(0, 1), (1, 3)]",
        "2 [(2, 3), (0, 2)]",
        "3 [(2, 3), (1, 3)]",
    ]
    # Each rank for exec, and rank 0 for the host that lacks it.
    assert (answered(daemon, "GetRank"), answered(daemon, "GetGroups")) == (4 + 1, 2 * 2)


@pytest.mark.parametrize(
    "ask",
    [
        "client.rank(revision=0)",
        "client.rank(newest=True)",
        "client.rank(0, job='other', revision=1)",
        "topod.connect(token='second').rank()",
        "try: client.rank(99)\n    except topod.Error: pass",
    ],
    ids=["not pinned", "newest", "another job", "another token", "a refusal"],
)
def test_what_may_change_is_asked_each_time(start_daemon, authority, launch, tmp_path, ask):
    access = access_file(tmp_path / "access", "first", "second")
    flags = ["--access-file", access, "--http-listen", "127.0.0.1:0"]
    daemon = start_daemon(*authority.server().daemon_flags, *flags)
    environment = ENVIRONMENT | {"TOPOD_CA": authority.cert, "TOPOD_TOKEN": "first"}
    for job in ("job", "other"):
        daemon.ctl("apply", job, "--tp", 1, env=environment)
    worker = python(f"for _ in range(3):\n    {ask}")
    launch("a", worker, "--devices", 1, server=daemon.address, env=environment).exits()
    # After a refusal through the launcher, a worker asks the daemon itself.
    assert answered(daemon, "GetRank") == 1 + 3 * (2 if "99" in ask else 1)


def test_no_answer_outlasts_the_launchers_token(start_daemon, authority, launch, tmp_path):
    access = access_file(tmp_path / "access", "first")
    daemon = start_daemon(*authority.server().daemon_flags, "--access-file", access)
    environment = ENVIRONMENT | {"TOPOD_CA": authority.cert, "TOPOD_TOKEN": "first"}
    daemon.ctl("apply", "job", "--tp", 1, env=environment)
    script = """if True:
        print(client.rank().device)
        try:
            while client.rank():
                time.sleep(0.02)
        except topod.Error as error:
            print(error.code)
    """
    host = launch("a", python(script), "--devices", 1, server=daemon.address, env=environment)
    host.wait_for_lines(1)
    access_file(tmp_path / "next", "second").rename(access)
    daemon.process.send_signal(signal.SIGHUP)
    assert host.wait_for_lines(2) == ["a/0", "UNAUTHENTICATED"]
