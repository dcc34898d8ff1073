"""Replicas on a real etcd: what they share, what a read promises, and what it costs."""

import subprocess
import sys

import pytest

from harness.certs import Authority
from harness.paths import BUILD, TOPOD, clean_environment, shared
from harness.replicas import BRISK, bulky_spec, chunks, rank_count, until_answered
from harness.waiting import PATIENCE, eventually
from harness.wire import job_spec, refused


@pytest.fixture
def replica(etcd, start_daemon):
    return lambda *flags, **url: start_daemon("--store", etcd.url(**url), *flags)


def test_the_store_suite_passes_on_etcd(etcd):
    command = [BUILD / "tests/unit/store/seam_test", f"etcd://{etcd.members[0].address}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_conformance_vector_passes_on_etcd(replica):
    command = [sys.executable, shared("conformance/run.py"), replica().address]
    result = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://127.0.0.1:1", "etcd://HOST:PORT"),
        ("etcd://https://127.0.0.1:1", "--store-ca"),
        ("etcd://", "no host"),
        ("etcd://127.0.0.1:1,/x", "no host"),
        ("etcd://127.0.0.1:99999", "99999"),
        ("etcd://127.0.0.1:1/a b", "prefix"),
        ("etcd://" + ",".join(["127.0.0.1:1"] * 17), "more than 16"),
        ("etcd://ada:hunter2@127.0.0.1:1", "--store-cert"),
    ],
)
def test_a_bad_url_is_refused_with_the_way_out(url, words):
    command = [TOPOD, "--listen", "127.0.0.1:0", "--store", url]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode in (1, 2)
    assert words in result.stderr and "hunter2" not in result.stderr


def test_an_operator_sees_on_one_replica_what_another_acknowledged(replica):
    clients = [replica().connect(), replica().connect()]
    for size in range(1, 21):
        writer, reader = clients[size % 2], clients[1 - size % 2]
        writer.apply(job_spec(dp=size), expected_revision=size - 1)
        assert reader.call("GetJob", job="job").job.rank_count == size
    clients[0].call("DeleteJob", job="job")
    assert not clients[1].call("ListJobs").jobs


def test_of_racing_applies_through_several_replicas_one_wins(replica):
    clients = [replica().connect() for _ in range(3)]
    clients[0].apply(job_spec())
    calls = [
        clients[i % 3].future("ApplyJob", spec=job_spec(dp=i + 2), expected_revision=1)
        for i in range(16)
    ]
    assert sorted(call.code().name for call in calls) == ["ABORTED"] * 15 + ["OK"]


def test_prefixes_keep_apart_even_when_one_lies_inside_another(replica):
    outer, inner = replica(prefix="a").connect(), replica(prefix="a/key/").connect()
    outer.apply(job_spec("outer"))
    inner.apply(job_spec("inner"))
    assert [job.spec.name for job in outer.call("ListJobs").jobs] == ["outer"]
    assert [job.spec.name for job in inner.call("ListJobs").jobs] == ["inner"]


def test_a_replica_that_lags_catches_up_before_it_says_unknown_or_goes_back(etcd, replica):
    relay = etcd.relay()
    patient = ("--store-timeout", "5m")
    current, lagging = replica().connect(), replica(*patient, addresses=[relay.address]).connect()
    lagging.apply(job_spec(dp=1))
    relay.cut()
    current.apply(job_spec(dp=2))
    current.apply(job_spec("new", dp=2))
    demanding = [
        lagging.future("GetRank", worker={"rank": 0}, **fields)
        for fields in (
            {"job": "new"},
            {"job": "job", "revision": 2},
            {"job": "job", "freshness": {"min_revision": 2}},
            {"job": "job", "freshness": {"newest": True}},
        )
    ]
    assert rank_count(lagging) == rank_count(lagging, freshness={"min_revision": 1}) == 1
    assert not any(call.done() for call in demanding)
    relay.heal()
    assert [call.result().rank_count for call in demanding] == [2, 2, 2, 2]


def test_queries_cost_etcd_nothing_and_those_that_check_together_cost_one_read(etcd, replica):
    relay = etcd.relay()
    # With these, no heartbeat falls within the test.
    daemon = replica("--store-timeout", "1h", "--store-lease", "1h", addresses=[relay.address])
    client = daemon.connect()
    client.apply(job_spec())
    before = etcd.members[0].request_count()
    assert [rank_count(client) for _ in range(100)] == [1] * 100
    assert etcd.members[0].request_count() == before

    relay.cut()
    newest = {"job": "job", "worker": {"rank": 0}, "freshness": {"newest": True}}
    calls = [client.future("GetRank", **newest) for _ in range(50)]
    # This refusal comes from the thread that holds the others, and so after they have reached it.
    with refused("INVALID_ARGUMENT"):
        client.apply(job_spec(), comment="x" * 5000)
    relay.heal()
    assert [call.result().revision for call in calls] == [1] * 50
    assert 1 <= etcd.members[0].request_count() - before <= 3


def test_a_large_spec_is_chunked_and_its_chunks_go_when_it_does(etcd, replica):
    writer, follower = (replica(*BRISK, "--keep-revisions", 1).connect() for _ in range(2))
    spec = bulky_spec(kilobytes=3000)
    until_answered(writer.apply, spec)
    for client in follower, replica().connect():
        job = until_answered(client.call, "GetJob", job="job").job
        assert [each.name for each in job.spec.model.tensors] == [
            each["name"] for each in spec["model"]["tensors"]
        ]
    eventually(lambda: len(chunks(etcd)) == 6, "the six chunks alone")
    until_answered(writer.apply, bulky_spec(kilobytes=100))
    eventually(lambda: len(chunks(etcd)) == 1, "the old revision's chunks to go")
    until_answered(follower.call, "DeleteJob", job="job", request_id="once")
    eventually(lambda: not chunks(etcd), "the last chunk to go")


def test_a_backup_goes_from_sqlite_into_etcd_and_back(replica, start_daemon, tmp_path):
    source = start_daemon()
    client = source.connect()
    for size in (1, 2, 3):
        client.apply(job_spec(tp=size), comment=f"tp {size}")
    client.apply(bulky_spec("large", kilobytes=1500))
    source.ctl("backup", tmp_path / "first")
    replica().ctl("restore", tmp_path / "first")
    replica().ctl("backup", tmp_path / "second")
    target = start_daemon()
    target.ctl("restore", tmp_path / "second")
    assert list(target.connect().stream("Backup")) == list(client.stream("Backup"))
    assert rank_count(target.connect(), revision=2) == 2


def test_tls_checks_both_ends_and_takes_up_a_renewed_certificate(
    start_etcd, authority, new_daemon, tmp_path
):
    etcd = start_etcd(authority=authority)

    def replica(ca, identity):
        files = ["--store-ca", ca.cert, "--store-cert", identity.cert, "--store-key", identity.key]
        return new_daemon("--store", etcd.url(), *files).launch()

    doubter = replica(Authority(tmp_path / "stranger"), authority.issue("topod"))
    doubter.wait_for_log("store is unavailable: .*certificate")
    identity = authority.issue("topod", expired=True)
    daemon = replica(authority, identity)
    daemon.wait_for_log("store is unavailable: .*certificate")
    authority.issue("topod").overwrite(identity)
    daemon.wait_for_log(r"\bready\b")
    daemon.address = daemon.wait_for_log(r"listening on (\S+)")[1]
    assert daemon.connect().apply(job_spec()).job.revision == 1
