"""A daemon without credentials admits root, its own user, and the members of --allow-group."""

import contextlib
import ctypes
import http.client
import os
import re
import shutil
import subprocess
import tempfile

import pytest

from harness import web
from harness.daemon import Daemon, topoctl
from harness.paths import ROOT, TOPOD
from harness.relay import Relay
from harness.waiting import PATIENCE, eventually
from harness.wire import Client, job_spec, refused

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

ADA, BO, CY, NOBODY = 61001, 61002, 61003, 65534
PASSWD = f"root:x:0:0::/:\nada:x:{ADA}:{ADA}::/:\nbo:x:{BO}:{BO}::/:\ncy:x:{CY}:61000::/:\n"


@pytest.fixture
def address_as():
    """`address_as(user, address)` leads there too, but through sockets that are that user's."""
    with contextlib.ExitStack() as stack:

        def relay(user, address):
            # This is the calling thread's, and so that of the threads which the relay starts.
            ctypes.CDLL(None).setfsuid(user)
            try:
                return stack.enter_context(contextlib.closing(Relay(address))).address
            finally:
                ctypes.CDLL(None).setfsuid(0)

        yield relay


@pytest.fixture
def client_as(address_as):
    with contextlib.ExitStack() as stack:
        yield lambda user, daemon: stack.enter_context(
            contextlib.closing(Client(address_as(user, daemon.address)))
        )


def get(address, path):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        return web.request(connection, path)


def needs(*command):
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip(f"`{' '.join(command)}` is not allowed here")
    return command


def test_another_user_gets_health_and_is_told_the_way_in(start_daemon, client_as, address_as):
    daemon = start_daemon(*web.HTTP)
    assert daemon.connect().apply(job_spec("chat")).job.updated_by == "root"
    stranger, address = client_as(NOBODY, daemon), address_as(NOBODY, daemon.address)

    assert stranger.call("Health.Check").status == 1
    for command in (["list"], ["delete", "chat"], ["exec", "chat", "--", "true"]):
        result = topoctl(*command, server=address, check=False)
        assert result.returncode == 1
        for words in (f"uid {NOBODY} may not", "--allow-group", "--access-file", "--insecure"):
            assert words in result.stderr
    daemon.wait_for_log(f'audit .*DeleteJob.*outcome="PERMISSION_DENIED".*uid {NOBODY}')
    assert daemon.connect().call("GetJob", job="chat").job.revision == 1


def test_the_page_and_the_metrics_of_jobs_follow_the_same_rule(start_daemon, address_as):
    daemon = start_daemon(*web.HTTP)
    daemon.connect().apply(job_spec("chat"))
    stranger = address_as(NOBODY, daemon.http_address)

    assert [get(stranger, path).status for path in ("/healthz", "/readyz")] == [200, 200]
    for path in ("/api/jobs", "/api/jobs/chat", "/api/jobs/chat/map"):
        reply = get(stranger, path)
        assert reply.status == 403 and "--allow-group" in reply.text
        assert get(daemon.http_address, path).status == 200
    scraped = get(stranger, "/metrics").text
    assert "topod_jobs 1" in scraped and "chat" not in scraped
    assert "chat" in get(daemon.http_address, "/metrics").text


def test_insecure_lets_everyone_in(start_daemon, client_as, address_as):
    daemon = start_daemon("--insecure", *web.HTTP)
    assert client_as(NOBODY, daemon).apply(job_spec("chat")).changed
    assert get(address_as(NOBODY, daemon.http_address), "/api/jobs/chat").status == 200


def test_tls_alone_lets_nobody_else_in(start_daemon, authority, address_as):
    daemon = start_daemon(*authority.server().daemon_flags)
    daemon.ctl("list", "--ca", authority.cert)
    address = address_as(NOBODY, daemon.address)
    assert "may not" in topoctl("list", "--ca", authority.cert, server=address, check=False).stderr


@contextlib.contextmanager
def daemon_of(user, *prefix):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *prefix]
        program = shutil.copy(TOPOD, folder)
        with contextlib.closing(Daemon(folder, prefix=needs(*become), program=program)) as daemon:
            yield daemon.start()


def test_a_users_own_daemon_admits_that_user_and_root(client_as):
    with daemon_of(ADA) as daemon:
        assert client_as(ADA, daemon).apply(job_spec()).job.updated_by == f"uid {ADA}"
        assert daemon.connect().call("ListJobs").jobs
        with refused("PERMISSION_DENIED", f"uid {BO}", f"uid {ADA}"):
            client_as(BO, daemon).call("ListJobs")


def test_users_whom_a_namespace_cannot_tell_from_the_daemons_own_are_refused(client_as):
    with (
        daemon_of(ADA, "unshare", f"--map-user={NOBODY}") as daemon,
        refused("PERMISSION_DENIED"),
    ):
        client_as(BO, daemon).call("ListJobs")


def test_the_members_of_the_packages_group_come_and_go_without_a_signal(
    start_daemon, client_as, tmp_path
):
    (tmp_path / "passwd").write_text(PASSWD)
    group = tmp_path / "group"
    group.write_text("topod:x:61000:gone,ada\n")
    script = (
        'mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/group" /etc/group && exec "$@"'
    )
    prefix = needs("unshare", "--mount", "sh", "-c", script, str(tmp_path))
    unit = (ROOT / "deploy/systemd/topod.service").read_text()
    assert not re.search("^PrivateUsers", unit, re.M), "it would hide the callers' users"
    daemon = start_daemon(
        env=dict(re.findall(r"^Environment=(TOPOD_\w+)=(.*)", unit, re.M)), prefix=prefix
    )
    ada, bo, cy = (client_as(user, daemon) for user in (ADA, BO, CY))

    assert ada.apply(job_spec("chat")).job.updated_by == "ada"
    with refused("PERMISSION_DENIED", "usermod -aG topod"):
        bo.call("ListJobs")
    revoked, kept = ada.stream("Watch", job="chat"), cy.stream("Watch", job="chat")
    assert next(revoked).revision == next(kept).revision == 1

    group.write_text("topod:x:61000:bo\n")
    with refused("PERMISSION_DENIED", f"uid {ADA}"):
        next(revoked)
    eventually(lambda: "reloaded" in daemon.log)
    bo.apply(job_spec("chat", tp=2))
    assert next(kept).revision == 2


def test_a_group_that_does_not_exist_stops_the_start(new_daemon):
    daemon = new_daemon("--allow-group", "no-such-team").launch()
    assert daemon.wait() == 1
    assert "there is no group no-such-team" in daemon.log
