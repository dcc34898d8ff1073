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


@both_clients
def test_a_host_and_its_workers_make_one_tls_connection(
    start_daemon, authority, launch, tmp_path, ask
):
    access = tmp_path / "access"
    access.write_text(f"ada operator * sha256:{hashlib.sha256(b'secret').hexdigest()}\n")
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
