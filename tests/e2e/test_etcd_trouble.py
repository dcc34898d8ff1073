"""A replica whose etcd is away, full or damaged, or loses a request or a reply."""

import re
import shutil
import signal
import threading
import time

import pytest

from harness.hosts import join, wait_for_status
from harness.replicas import BRISK, bulky_spec, chunks, health, history, rank_count, until_answered
from harness.waiting import PATIENCE, eventually
from harness.web import get
from harness.wire import job_spec, refused
from test_allocation_failures import Starved

CLOCK = "/topod/@clock"
HEAD = "/topod/@key/job/job/head"


@pytest.fixture
def relay(etcd):
    return etcd.relay()


@pytest.fixture
def direct(etcd, start_daemon):
    return lambda *flags: start_daemon("--store", etcd.url(), *flags)


@pytest.fixture
def relayed(etcd, relay, start_daemon):
    return lambda *flags: start_daemon("--store", etcd.url(addresses=[relay.address]), *flags)


class HeldCommit:
    """Holds the next commit of the job back, and all that follows it on its connection."""

    def __init__(self, relay, then=lambda: None):
        self.caught, self._released = threading.Event(), threading.Event()
        self._thread, self._then = None, then
        relay.on_request = self._on_request

    def _on_request(self, data):
        if self._thread is threading.current_thread():
            time.sleep(PATIENCE)  # etcd would drop the commit on hearing that its caller has gone
        elif not self._thread and HEAD.encode() in data:
            self._thread = threading.current_thread()
            self._then()
            self.caught.set()
            self._released.wait(PATIENCE)
        return data

    def release(self):
        self._released.set()


def test_without_etcd_it_answers_queries_refuses_writes_says_so_and_recovers(etcd, direct):
    daemon = direct(*BRISK, "--http-listen", "127.0.0.1:0")
    client = daemon.connect()
    until_answered(client.apply, job_spec(dp=2))
    etcd.kill()
    eventually(lambda: health(client, "topod.store") == "NOT_SERVING")
    assert health(client, "") == health(client, "topod.v1.TopologyService") == "SERVING"
    assert "topod_store_up 0" in get(daemon, "/metrics").text
    assert get(daemon, "/healthz").status == 200
    assert rank_count(client) == rank_count(client, revision=1) == 2
    for uncertain in (
        lambda: client.apply(job_spec(dp=3)),
        lambda: client.call("GetJob", job="job"),
        lambda: rank_count(client, job="unknown"),
        lambda: rank_count(client, revision=2),
        lambda: rank_count(client, freshness={"newest": True}),
    ):
        with refused("UNAVAILABLE", etcd.members[0].address):
            uncertain()
    etcd.start()
    eventually(lambda: health(client, "topod.store") == "SERVING")
    until_answered(client.apply, job_spec(dp=4))
    assert history(client) == {1: 2, 2: 4}


def test_without_etcd_no_host_is_replaced(etcd, direct):
    client = direct(*BRISK, "--grace-period", "5s").connect()
    until_answered(client.apply, job_spec())
    owner = until_answered(join, client, "job", "a")
    assert owner.ranks() == [0]
    spare = until_answered(join, client, "job", "b")
    etcd.kill()
    owner.drop()
    with refused("UNAVAILABLE"):
        spare.end()
    with refused("UNAVAILABLE"):
        client.call("ReplaceHost", job="job", old_host="a", new_host="b")
    etcd.start()
    assert until_answered(join, client, "job", "a").ranks() == [0]
    assert list(history(client)) == [2, 1]


def test_a_replica_that_starts_before_etcd_is_not_ready_and_never_empty(etcd, direct, new_daemon):
    direct().connect().apply(job_spec(dp=2))
    etcd.kill()
    daemon = new_daemon("--store", etcd.url()).start(ready=False)
    daemon.wait_for_log(f"store is unavailable: .*{etcd.members[0].address}.*refused")
    client = daemon.connect()
    assert health(client, "") == "NOT_SERVING"
    with refused("UNAVAILABLE"):
        rank_count(client)
    etcd.start()
    assert until_answered(rank_count, client) == 2


def test_it_moves_on_from_a_member_that_falls_silent(etcd, start_daemon):
    relays = [etcd.relay(), etcd.relay()]
    url = etcd.url(addresses=[each.address for each in relays])
    client = start_daemon("--store", url, *BRISK).connect()
    for size in (1, 2):
        relays[size - 1].cut()
        until_answered(client.apply, job_spec(dp=size))
        relays[size - 1].heal()
    assert history(client) == {1: 1, 2: 2}


def test_a_commit_whose_reply_is_lost_is_acknowledged_and_made_once(etcd, relay, relayed):
    client = relayed().connect()
    held = HeldCommit(relay, then=lambda: relay.cut(requests=False))
    held.release()
    call = client.future("ApplyJob", spec=job_spec(dp=2), create_only=True)
    eventually(lambda: etcd.members[0].read(HEAD))
    relay.reset()
    relay.heal()
    assert call.result().changed
    assert etcd.members[0].count_puts(HEAD) == 1


def test_a_commit_whose_request_is_lost_is_made_again(etcd, relay, relayed):
    client = relayed().connect()
    held = HeldCommit(relay)
    call = client.future("ApplyJob", spec=bulky_spec(), create_only=True)
    assert held.caught.wait(PATIENCE)
    abandoned = chunks(etcd)
    relay.reset()
    assert call.result().job.revision == 1
    eventually(lambda: len(chunks(etcd)) == 1, "the first attempt's chunk to go")
    assert len(abandoned) == 1 and chunks(etcd) != abandoned


def test_a_commit_in_doubt_cannot_land_after_a_read_has_not_seen_it(etcd, relay, relayed):
    client = relayed(*BRISK).connect()
    held = HeldCommit(relay, then=relay.cut)
    while not held.caught.is_set():
        with refused("UNAVAILABLE") as doubt:
            client.apply(job_spec())
    assert "may have been stored" in doubt.value.details()
    relay.heal()
    assert not until_answered(client.call, "ListJobs").jobs
    puts = etcd.members[0].count_puts(CLOCK)
    held.release()
    eventually(lambda: etcd.members[0].count_puts(CLOCK) > puts, "the late commit to reach etcd")
    assert not until_answered(client.call, "ListJobs").jobs


def test_chunks_stay_while_their_writer_may_commit_and_go_once_it_cannot(
    etcd, relay, relayed, direct
):
    collector = direct(*BRISK).connect()
    writer = relayed("--store-timeout", "5m")
    held = HeldCommit(relay)
    call = writer.connect().future("ApplyJob", spec=bulky_spec())
    assert held.caught.wait(PATIENCE)
    uploaded = chunks(etcd)
    until_answered(collector.apply, bulky_spec("other"))
    until_answered(collector.call, "DeleteJob", job="other", request_id="once")
    eventually(lambda: len(chunks(etcd)) <= 1, "a collection")
    assert chunks(etcd) == uploaded

    writer.kill()
    lease = int(uploaded[0].split("/")[3], 16)
    etcd.members[0].call("lease/revoke", ID=lease)
    eventually(lambda: not chunks(etcd), "the dead writer's chunk to go")
    assert call.code().name == "UNAVAILABLE"


def test_a_replica_that_missed_a_compaction_lists_again(etcd, relay, relayed, direct):
    writer, daemon = direct().connect(), relayed()
    client = daemon.connect()
    writer.apply(job_spec("gone"))
    assert rank_count(client, "gone") == 1
    relay.cut()
    writer.call("DeleteJob", job="gone")
    writer.apply(bulky_spec(dp=3))
    etcd.members[0].compact()
    relay.reset()
    relay.heal()
    assert until_answered(rank_count, client) == 3
    with refused("NOT_FOUND"):
        rank_count(client, "gone")
    assert "compacted" in daemon.log


def lose_events(relay, marker):
    """Has the next piece of a reply with `marker` name keys that the replica does not follow."""
    lost = threading.Event()

    def disguise(data):
        if lost.is_set() or marker not in data:
            return data
        lost.set()
        return data.replace(b"/topod/@", b"/topod/#")

    relay.on_reply = disguise
    return lost


@pytest.mark.parametrize("another_follows", [False, True])
def test_a_commit_that_the_watch_loses_is_found(relay, relayed, direct, another_follows):
    writer, daemon = direct().connect(), relayed(*BRISK)
    writer.apply(job_spec(dp=1))
    assert until_answered(rank_count, daemon.connect()) == 1
    lost = lose_events(relay, HEAD.encode())
    writer.apply(job_spec(dp=2))
    assert lost.wait(PATIENCE)
    if another_follows:
        writer.apply(job_spec("other"))
    assert until_answered(rank_count, daemon.connect(), freshness={"newest": True}) == 2
    assert "missed a commit" in daemon.log


def test_the_end_of_a_lease_that_the_watch_loses_is_found(etcd, relay, relayed, direct):
    doomed = direct()
    (session,) = eventually(lambda: etcd.members[0].read("/topod/@session/"))
    doomed.connect().apply(job_spec(hosts="a"))
    join(doomed.connect(), "job", "a")
    daemon = relayed(*BRISK)
    until_answered(wait_for_status, daemon.connect(), "job", present="a")
    lose_events(relay, session.encode())
    doomed.kill()
    etcd.members[0].call("lease/revoke", ID=int(session[-16:], 16))
    daemon.wait_for_log("missed a change")
    until_answered(wait_for_status, daemon.connect(), "job", present="")


def test_a_replica_that_outslept_its_lease_takes_another(etcd, direct):
    daemon, other = direct(*BRISK), direct().connect()
    client = daemon.connect()
    until_answered(client.apply, job_spec(hosts="a"))
    until_answered(join, client, "job", "a")
    wait_for_status(other, "job", present="a")
    daemon.process.send_signal(signal.SIGSTOP)
    for session in etcd.members[0].read("/topod/@session/"):
        etcd.members[0].call("lease/revoke", ID=int(session[-16:], 16))
    wait_for_status(other, "job", present="")
    daemon.process.send_signal(signal.SIGCONT)
    assert until_answered(client.apply, job_spec("next")).job.revision == 1
    wait_for_status(other, "job", present="a")


def test_a_replica_follows_an_etcd_that_has_been_replaced(etcd, direct):
    daemon = direct(*BRISK)
    client = daemon.connect()
    for size in range(1, 6):
        until_answered(client.apply, job_spec(dp=size))
    etcd.kill()
    shutil.rmtree(etcd.members[0].folder / "data")
    etcd.start()
    direct().connect().apply(job_spec("new"))
    jobs = until_answered(client.call, "ListJobs").jobs
    assert [job.spec.name for job in jobs] == ["new"]


def test_a_prefix_that_an_operator_empties_can_be_used_again(etcd, direct):
    client = direct().connect()
    client.apply(bulky_spec())
    etcd.members[0].delete("/topod/")
    assert not until_answered(client.call, "ListJobs").jobs
    assert until_answered(client.apply, job_spec()).job.revision == 1


def test_a_full_etcd_refuses_writes_truthfully_and_still_serves(start_etcd, start_daemon):
    etcd = start_etcd("--quota-backend-bytes=1000000")
    client = start_daemon("--store", etcd.url()).connect()
    stored = {}
    with refused("RESOURCE_EXHAUSTED", "not stored", "etcd is full"):
        for size in range(1, 1000):
            stored[client.apply(bulky_spec(kilobytes=30, dp=size)).job.revision] = size
    with refused("RESOURCE_EXHAUSTED", "etcd is full"):
        client.apply(bulky_spec())
    newcomer = start_daemon("--store", etcd.url()).connect()
    assert history(client) == history(newcomer) == stored != {}


@pytest.mark.parametrize(
    ("kind", "spoil", "words"),
    [
        ("key", lambda value: value[:-1] + b"?", "checksum"),
        ("key", lambda value: b"\2" + value[1:], "newer"),
        ("chunk", lambda value: value[:-1], "chunks are missing"),
    ],
)
def test_a_damaged_or_newer_record_is_never_served(etcd, direct, new_daemon, kind, spoil, words):
    running = direct().connect()
    running.apply(bulky_spec(dp=2))
    key, value = min(etcd.members[0].read(f"/topod/@{kind}/").items())
    etcd.members[0].put(key, spoil(value))
    daemon = new_daemon("--store", etcd.url(), *BRISK).launch()
    daemon.wait_for_log(f"store is unavailable: cannot read /topod/@key/job/job/.*{words}")
    assert not re.search(r"\bready\b", daemon.log)
    assert rank_count(running) == 2
    etcd.members[0].put(key, value)
    daemon.wait_for_log(r"\bready\b")


def test_whichever_allocation_fails_a_commit_is_made_once(etcd, start_daemon, direct, tmp_path):
    flags = ("--store", etcd.url(), "--store-timeout", "900ms", "--keep-revisions", 1000)
    starved = Starved(lambda **options: start_daemon(*flags, **options), tmp_path)

    def fields_of(nth):
        return {"spec": bulky_spec("large", 33, dp=nth), "request_id": str(nth)}

    made = {}
    for fields, reply in starved.each_failure("ApplyJob", fields_of):
        repeated = starved.insist("ApplyJob", **fields)
        assert reply in (None, repeated)
        made[repeated.job.revision] = int(fields["request_id"])
    assert history(direct().connect(), "large") == made == {nth: nth for nth in made}
