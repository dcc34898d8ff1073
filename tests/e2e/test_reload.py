"""Reloading, and the audit log."""

import json
import os
import signal
import time

import pytest

from harness import web
from harness.certs import Authority, Identity
from harness.hosts import join, wait_for_status
from harness.package import topod
from harness.waiting import eventually
from harness.wire import job_spec, refused

ROOT = "root operator * token:root-secret\n"


@pytest.fixture
def access(tmp_path):
    path = tmp_path / "access"
    path.write_text(ROOT + "ada worker chat token:ada-secret\nbo reader * token:bo-secret\n")
    return path


@pytest.fixture
def daemon(start_daemon, access):
    started = start_daemon("--access-file", access, "--log-format", "json", *web.HTTP)
    started.connect(token="root-secret").apply(job_spec("chat"), comment="first\nline")
    return started


def reload(daemon):
    """Sends SIGHUP, and returns whether the new files were taken."""

    def counts():
        scraped = web.metrics(daemon)
        return scraped["topod_reloads_total"], scraped["topod_reload_failures_total"]

    before = counts()
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: counts() != before, "the reload")
    return counts()[1] == before[1]


def audit_lines(daemon):
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    return [line for line in lines if line["message"] == "audit"]


def watch(client):
    stream = client.stream("Watch", job="chat")
    assert next(stream).revision == 1
    return stream


def test_a_revoked_caller_loses_its_streams_and_others_keep_theirs(daemon, access):
    ada = daemon.connect(token="ada-secret")
    waiting = ada.future("GetRank", job="chat", worker={"device": "gpu1/0"}, wait=True)
    revoked, kept = watch(ada), watch(daemon.connect(token="bo-secret"))

    access.write_text(ROOT + "cy reader * token:cy-secret\nbo reader ch* token:bo-secret\n")
    assert reload(daemon)
    for pending in (lambda: next(revoked), waiting.result):
        with refused("UNAUTHENTICATED", "ada", "removed"):
            pending()
    with refused("UNAUTHENTICATED"):
        ada.call("GetJob", job="chat")
    assert web.get(daemon, "/api/jobs", token="ada-secret").status == 401
    assert web.get(daemon, "/api/jobs", token="cy-secret").json()["caller"] == "cy"

    daemon.connect(token="root-secret").apply(job_spec("chat", tp=2))
    assert next(kept).revision == 2
    assert web.metrics(daemon)["topod_connections_closed_total"] == 0


def test_a_worker_made_a_reader_loses_its_join_and_keeps_its_watch(daemon, access):
    ada = daemon.connect(token="ada-secret")
    watching = watch(ada)
    host = join(ada, "chat", "gpu1")
    access.write_text(ROOT + "ada reader chat token:ada-secret\n")
    assert reload(daemon)
    with refused("PERMISSION_DENIED", "worker", "reader"):
        host.end()
    wait_for_status(ada, "chat", present="")
    daemon.connect(token="root-secret").apply(job_spec("chat", tp=2))
    assert any(reply.rank_count == 2 for reply in watching)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ROOT + "cy * reader token:cy-secret\n", "line 2: the role"),
        ("", "the file is empty"),
        (None, "No such file"),
    ],
)
def test_a_bad_access_file_keeps_the_old_one(daemon, access, text, words):
    access.unlink()
    if text is not None:
        access.write_text(text)
    assert not reload(daemon)
    daemon.wait_for_log(words)
    assert daemon.connect(token="ada-secret").call("GetJob", job="chat").job.revision == 1
    assert "-secret" not in daemon.log


def test_a_bad_access_file_stops_the_start(new_daemon, access):
    access.write_text("# people\nada reader * ada-secret\n")
    daemon = new_daemon("--access-file", access).launch()
    assert daemon.wait() != 0
    assert f"{access}: line 2: the credential" in daemon.log
    assert "ada-secret" not in daemon.log


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_access_file_saved_on_windows_is_read(start_daemon, tmp_path, encoding):
    path = tmp_path / "accès"
    path.write_bytes("zoë\toperator\t*\ttoken:z\r\n\r\nbo reader * token:b".encode(encoding))
    daemon = start_daemon("--access-file", path)
    assert daemon.connect(token="z").apply(job_spec()).job.updated_by == "zoë"
    assert len(daemon.connect(token="b").call("ListJobs").jobs) == 1


def test_a_new_certificate_serves_new_connections_and_old_ones_stay(start_daemon, tmp_path):
    old, new = Authority(tmp_path / "old"), Authority(tmp_path / "new")
    files = old.server()
    daemon = start_daemon(*files.daemon_flags, *web.HTTP)
    before = daemon.connect(credentials=old.credentials())
    before.apply(job_spec("chat"))
    stream = watch(before)

    renewed = new.server()
    files.cert.write_bytes(renewed.cert.read_bytes())  # a rotation caught half way
    assert not reload(daemon)
    daemon.connect(credentials=old.credentials()).call("GetJob", job="chat")

    renewed.overwrite(files)
    assert reload(daemon)
    daemon.connect(credentials=new.credentials()).apply(job_spec("chat", tp=2))
    assert web.get(daemon, "/healthz", new).status == 200
    assert next(stream).revision == 2
    with refused("UNAVAILABLE"):
        daemon.connect(credentials=old.credentials()).call("GetJob", job="chat")


def test_files_that_kubernetes_swaps_are_taken_up_without_a_signal(start_daemon, tmp_path):
    def deliver(name, token):
        authority = Authority(tmp_path / name)
        authority.server().overwrite(Identity(tmp_path / name / "crt", tmp_path / name / "key"))
        (tmp_path / name / "access").write_text(f"root operator * token:{token}\n")
        (tmp_path / "next").symlink_to(name)
        (tmp_path / "next").replace(tmp_path / "..data")
        return authority

    deliver("old", "first")
    secret = tmp_path / "..data"
    files = Identity(secret / "crt", secret / "key").daemon_flags
    daemon = start_daemon(*files, "--access-file", secret / "access", *web.HTTP)
    new = deliver("new", "second")
    daemon.wait_for_log("reloaded")
    daemon.connect(credentials=new.credentials(), token="second").call("ListJobs")
    assert web.get(daemon, "/api/jobs", new, token="first").status == 401


def test_a_file_that_is_still_being_written_is_not_taken_up(daemon, access):
    stream = watch(daemon.connect(token="bo-secret"))
    with access.open("w", buffering=1) as slowly:
        slowly.write(ROOT)
        end = time.monotonic() + 2.5
        while time.monotonic() < end:
            slowly.write("# and so on\n")
            time.sleep(0.02)
        slowly.write("bo reader * token:bo-secret\n")
    daemon.wait_for_log("reloaded")
    daemon.connect(token="root-secret").apply(job_spec("chat", tp=2))
    assert next(stream).revision == 2


def test_a_file_that_hangs_its_reader_holds_up_only_the_reload(daemon, access):
    access.unlink()
    os.mkfifo(access)
    daemon.process.send_signal(signal.SIGHUP)
    with access.open("w") as pipe:
        assert daemon.connect(token="root-secret").apply(job_spec("chat", tp=2)).changed
        pipe.write(ROOT)
    daemon.wait_for_log("reloaded")


def test_clients_come_back_with_their_renewed_certificates(start_daemon, background, tmp_path):
    old, new = Authority(tmp_path / "old"), Authority(tmp_path / "new")
    server, own = old.server(), old.issue("ada.example")
    daemon = start_daemon(*server.daemon_flags, "--tls-client-ca", old.cert)
    flags = ["--ca", old.cert, *own.client_flags]
    daemon.ctl("apply", "chat", "--tp", 2, *flags)
    files = {"ca_file": old.cert, "cert_file": own.cert, "key_file": own.key}
    watching = background(daemon.address, "watch", "chat", *flags)
    watching.wait_for_lines(1)
    with topod.connect(daemon.address, job="chat", **files) as python:
        assert python.rank(0).revision == 1
        daemon.kill()
        new.server().overwrite(server)
        new.issue("ada.example").overwrite(own)
        old.cert.write_bytes(new.cert.read_bytes())
        daemon.start().ctl("update", "chat", "--tp", 4, *flags)
        assert python.rank(0).revision == 2
    assert "revision 2" in watching.wait_for_lines(2)[1]


def test_every_change_is_audited_with_who_made_it(daemon):
    root = daemon.connect(token="root-secret")
    root.apply(job_spec("chat", hosts="gpu1"))
    root.call("ReplaceHost", job="chat", old_host="gpu1", new_host="gpu2")
    root.call("RollbackJob", job="chat", revision=1)
    root.call("GetJob", job="chat")
    root.apply(job_spec("chat", tp=4), dry_run=True)
    root.call("DeleteJob", job="chat")

    changes = audit_lines(daemon)
    actions = ["apply", "apply", "assign", "rollback", "delete"]
    assert [line["action"] for line in changes] == actions
    assert [line["revision"] for line in changes[:4]] == ["1", "2", "3", "4"]
    assert {(line["caller"], line["job"]) for line in changes} == {("root", "chat")}
    assert all(line["peer"].startswith("127.0.0.1:") for line in changes)
    assert changes[0]["comment"] == "first\nline"


def test_every_refusal_is_audited_and_no_secret_is_logged(daemon):
    attempts = [
        ("UNAUTHENTICATED", "anonymous", None, "GetJob", {"job": "chat"}),
        ("UNAUTHENTICATED", "anonymous", "guessed-secret", "GetJob", {"job": "chat"}),
        ("PERMISSION_DENIED", "ada", "ada-secret", "GetJob", {"job": 'x"\nforged'}),
        ("PERMISSION_DENIED", "bo", "bo-secret", "DeleteJob", {"job": "chat"}),
        ("ABORTED", "root", "root-secret", "DeleteJob", {"job": "chat", "expected_revision": 9}),
        ("INVALID_ARGUMENT", "root", "root-secret", "ApplyJob", {"spec": job_spec(hosts="[")}),
    ]
    for code, _, token, method, fields in attempts:
        with refused(code):
            daemon.connect(token=token).call(method, **fields)
    assert web.get(daemon, "/api/jobs/other", token="ada-secret").status == 403

    audited = [(line["outcome"], line["caller"]) for line in audit_lines(daemon)[1:]]
    assert audited == [attempt[:2] for attempt in attempts] + [("PERMISSION_DENIED", "ada")]
    assert "-secret" not in daemon.log
