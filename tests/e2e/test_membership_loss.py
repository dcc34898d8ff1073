"""Hosts that are lost, return, and are replaced.

What must not happen before some time is tested on a virtual clock, in tests/sim/test_stories.c.
"""

import shutil

import pytest

from harness.hosts import join, wait_for_status
from harness.relay import Relay
from harness.wire import Client, job_spec, refused

GRACE = 0.2


@pytest.fixture
def hasty(start_daemon):
    """A client of a daemon whose grace period is soon over."""
    return start_daemon("--grace-period", f"{GRACE}s").connect()


def hosts_of(client):
    devices = client.call("GetDevices", job="job").devices.device
    return list(dict.fromkeys(name.partition("/")[0] for name in devices))


def replace(client, old, new="", **fields):
    return client.call("ReplaceHost", job="job", old_host=old, new_host=new, **fields)


@pytest.fixture
def daemon(start_daemon):
    """Its grace period outlasts any test."""
    return start_daemon("--grace-period", "1h")


def test_a_closed_connection_is_noticed_and_the_host_has_its_ranks_back(daemon, client):
    client.apply(job_spec(dp=2, hosts="a,b,spare"))
    own = daemon.connect()
    join(client, "job", "a"), join(own, "job", "b"), join(client, "job", "spare")
    own.close()
    status = wait_for_status(client, "job", missing="b", spare="spare")
    assert not status.readiness.ready
    daemon.wait_for_log('host lost job="job" host="b"')
    back = join(client, "job", "b").until()
    assert (back.ranks, back.revision, back.readiness.ready) == ([1], 1, True)


def test_a_silent_host_is_lost_and_a_quiet_one_is_not(start_daemon):
    daemon = start_daemon("--host-timeout", "5s")
    client = daemon.connect()
    client.apply(job_spec(dp=2, hosts="quiet,silent"))
    relay = Relay(daemon.address)
    with Client(relay.address) as far:
        quiet = join(client, "job", "quiet")
        join(far, "job", "silent")
        relay.cut()
        wait_for_status(daemon.connect(), "job", present="quiet", missing="silent")
        relay.close()
    assert not quiet.ended


def test_the_nearest_spare_takes_exactly_the_lost_ranks(hasty):
    hasty.apply(job_spec(tp=2, dp=3))
    places = {"a": ["s1", "l1"], "b": ["s1", "l2"], "c": ["s2", "l3"]}
    hosts = {name: join(hasty, "job", name, devices=2, location=at) for name, at in places.items()}
    assert hosts["b"].ranks() == [2, 3]
    join(hasty, "job", "far", devices=2, location=["s2", "l2"])
    join(hasty, "job", "nearer", devices=2, location=["s1", "l1"])
    join(hasty, "job", "nearest-but-small", devices=1, location=["s1", "l2"])
    nearest = join(hasty, "job", "the-nearest", devices=4, location=["s1", "l2"])

    hosts["b"].drop()
    assert nearest.ranks() == [2, 3]
    assert hosts_of(hasty) == ["a", "the-nearest", "c"]
    job = hasty.call("GetJob", job="job").job
    assert (job.revision, job.comment) == (3, "b was lost, and the-nearest takes its ranks")
    assert hasty.call("GetRank", job="job", revision=2, worker={"rank": 2}).host == "b"


def test_a_spare_that_comes_late_is_taken(hasty):
    hasty.apply(job_spec(dp=2, hosts="a,b,spare"))
    join(hasty, "job", "a")
    join(hasty, "job", "b").drop()
    wait_for_status(hasty, "job", missing="b")
    assert join(hasty, "job", "spare").ranks() == [1]
    join(hasty, "job", "b")
    wait_for_status(hasty, "job", spare="b", refused="")


def test_a_dealt_job_moves_to_a_new_allocation(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    client.apply(job_spec(dp=2))
    assert [host.ranks() for host in [join(client, "job", name) for name in "ab"]] == [[0], [1]]
    daemon.flags += ["--grace-period", f"{GRACE}s"]
    client = daemon.restart().connect()
    assert [host.ranks() for host in [join(client, "job", name) for name in "yx"]] == [[1], [0]]


def test_hosts_are_unknown_after_a_restart_until_they_reconnect(daemon, client):
    client.apply(job_spec(dp=2, hosts="a,b"))
    hosts = [join(client, "job", name) for name in "ab"]
    client = daemon.restart().connect()
    wait_for_status(client, "job", unknown="a,b", missing="")
    assert hosts[1].reconnect(client).ranks() == [1]
    wait_for_status(client, "job", unknown="a", present="b")

    daemon.flags += ["--grace-period", f"{GRACE}s"]
    wait_for_status(daemon.restart().connect(), "job", unknown="", missing="a,b")


def test_hosts_of_a_restored_job_are_unknown_and_those_of_a_new_one_missing(
    daemon, client, tmp_path
):
    client.apply(job_spec(dp=2, hosts="a,b"))
    daemon.ctl("backup", backup := tmp_path / "backup")
    daemon.stop()
    shutil.rmtree(daemon.data_dir)
    daemon.start()
    daemon.ctl("restore", backup)
    client = daemon.connect()
    client.apply(job_spec("new", dp=2, hosts="a,b"))
    wait_for_status(client, "job", unknown="a,b", missing="")
    wait_for_status(client, "new", unknown="", missing="a,b")


def test_replace_takes_a_spare_or_a_named_host(client):
    client.apply(job_spec(tp=2, dp=2, hosts="a,b,s", devices_per_host=2))
    old = join(client, "job", "a")
    with refused("FAILED_PRECONDITION", "no spare present", "2 devices"):
        replace(client, "a")
    spare = join(client, "job", "s")
    reply = replace(client, "A")
    assert (reply.revision, reply.old_host, reply.new_host, reply.ranks) == (2, "a", "s", "0-1")
    assert spare.ranks() == [0, 1]
    with refused("FAILED_PRECONDITION", "replaced by s"):
        old.end()

    assert replace(client, "b", "fresh", comment="bad fan").ranks == "2-3"
    assert client.call("GetJob", job="job").job.comment == "bad fan"
    assert hosts_of(client) == ["s", "fresh"]
    assert join(client, "job", "fresh").ranks() == [2, 3]


def test_replace_admits_a_replaced_host_again(client):
    client.apply(job_spec(dp=2, hosts="a,b"))
    replace(client, "b", "s")
    replace(client, "a", "B")
    assert join(client, "job", "b").ranks() == [0]
    client.apply(job_spec(tp=2, hosts="a,b"), force=True)
    assert hosts_of(client) == ["b", "s"]
    wait_for_status(client, "job", refused="a")


def test_applying_again_and_rolling_back_keep_replacements(client):
    spec = job_spec(dp=2, hosts="a,b")
    client.apply(spec)
    replace(client, "a", "s")
    assert not client.apply(spec).changed
    client.apply(job_spec(dp=3, hosts="a,b,c"))
    assert hosts_of(client) == ["s", "b", "c"]
    client.call("RollbackJob", job="job", revision=1)
    assert hosts_of(client) == ["s", "b"]
    with refused("FAILED_PRECONDITION", "replaced"):
        join(client, "job", "a")


def test_a_replace_can_be_repeated_and_made_conditional(client):
    client.apply(job_spec(dp=2, hosts="a,b"))
    with refused("ABORTED", "revision 1"):
        replace(client, "a", "s", expected_revision=7)
    first = replace(client, "a", "s", expected_revision=1, request_id="once")
    replace(client, "b", "t")
    assert replace(client, "a", "s", expected_revision=1, request_id="once") == first
    assert client.call("GetJob", job="job").job.revision == 3


def test_racing_replacements_all_land(daemon, client):
    client.apply(job_spec(dp=4, hosts="old[1-4]"))
    calls = [
        daemon.connect().future("ReplaceHost", job="job", old_host=f"old{i}", new_host=f"new{i}")
        for i in range(1, 5)
    ]
    assert sorted(call.result().revision for call in calls) == [2, 3, 4, 5]
    assert hosts_of(client) == [f"new{i}" for i in range(1, 5)]


@pytest.mark.parametrize(
    "old, new, code, words",
    [
        ("", "", "INVALID_ARGUMENT", "old_host"),
        ("a", "x,y", "INVALID_ARGUMENT", "new_host"),
        ("nobody", "x", "NOT_FOUND", "nobody"),
        ("small", "x", "FAILED_PRECONDITION", "is a spare"),
        ("a", "b", "FAILED_PRECONDITION", "ranks of its own"),
        ("a", "a", "FAILED_PRECONDITION", "ranks of its own"),
        ("a", "small", "FAILED_PRECONDITION", "has 1 device, but the ranks of a need 2"),
        ("gone", "x", "FAILED_PRECONDITION", "already replaced by b"),
    ],
)
def test_a_replace_that_cannot_work_says_why(client, old, new, code, words):
    groups = [{"names": "a,gone", "devices_per_host": 2}, {"names": "small", "devices_per_host": 1}]
    client.apply(job_spec(dp=4) | {"hosts": groups})
    replace(client, "gone", "b")
    with refused(code, words):
        replace(client, old, new)


def test_a_job_needs_to_exist_and_have_hosts(client):
    with refused("NOT_FOUND", "job"):
        replace(client, "a", "b")
    with refused("NOT_FOUND", "job"):
        client.call("GetStatus", job="job")
    client.apply(job_spec())
    with refused("FAILED_PRECONDITION", "has ranks yet"):
        replace(client, "a", "b")
