"""The daemon holds only so many jobs and deleted names, and still no revision number repeats."""

import concurrent.futures
import random

import pytest

from harness.hosts import watch
from harness.paths import SANITIZE
from harness.waiting import eventually
from harness.wire import job_spec, refused


def names_held(client):
    return [reply.entry.job for reply in client.stream("Backup") if reply.entry.last]


def come_and_go(client, name, revisions=1):
    made = [client.apply(job_spec(name, dp=size + 1)).job.revision for size in range(revisions)]
    client.call("DeleteJob", job=name)
    return made


def test_past_the_limit_no_job_is_added_and_all_else_goes_on(start_daemon, tmp_path):
    daemon = start_daemon("--max-jobs", 2)
    client = daemon.connect()
    client.apply(job_spec("old"))
    daemon.ctl("backup", tmp_path / "backup")
    client.call("DeleteJob", job="old")

    calls = [client.future("ApplyJob", spec=job_spec(f"job-{i}")) for i in range(20)]
    made = [call.result().job.spec.name for call in calls if not call.exception()]
    assert len(made) == len(client.call("ListJobs").jobs) == 2
    for dry_run in (False, True):
        with refused("RESOURCE_EXHAUSTED", "job more", "has 2", "--max-jobs"):
            client.apply(job_spec("more"), dry_run=dry_run)
    assert "--max-jobs" in daemon.ctl("restore", tmp_path / "backup", check=False).stderr

    assert client.apply(job_spec(made[0], tp=2)).changed
    client.call("DeleteJob", job=made[1])
    assert client.apply(job_spec("more")).changed


def test_the_oldest_deleted_names_are_forgotten_but_not_how_far_they_got(start_daemon):
    daemon = start_daemon("--keep-deleted-jobs", 2)
    client = daemon.connect()
    client.apply(job_spec("lives"))
    assert come_and_go(client, "c", revisions=5) == [1, 2, 3, 4, 5]
    assert come_and_go(client, "b") == come_and_go(client, "a") == [1]
    eventually(lambda: names_held(client) == ["a", "b", "lives", "*"])

    client = daemon.restart().connect()
    assert [job.spec.name for job in client.call("ListJobs").jobs] == ["lives"]
    after = {name: client.apply(job_spec(name, tp=2)).job.revision for name in ("a", "c", "lives")}
    assert after == {"a": 2, "c": 6, "lives": 2}
    with refused("INVALID_ARGUMENT"):
        client.apply(job_spec("*"))


def test_a_job_for_each_allocation_does_not_grow_the_daemon(start_daemon):
    # With long names and many loops, whatever a loop kept of each job would come to 1 MiB.
    uncached = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"}
    daemon = start_daemon("--keep-deleted-jobs", 2, "--threads", 64, env=uncached)
    client = daemon.connect()

    def memory_after(numbers):
        for number in numbers:
            come_and_go(client, f"job-{number:0120}")
        return daemon.memory_kib("VmData")

    warm = memory_after(range(10))
    assert memory_after(range(10, 70)) - warm < 400 or SANITIZE


def test_a_watch_that_races_with_the_delete_of_its_job_ends(start_daemon):
    client = start_daemon("--keep-deleted-jobs", 1, "--threads", 8).connect()
    for number in range(30):
        job = f"job-{number}"
        client.apply(job_spec(job))
        deletion = client.future("DeleteJob", job=job)
        for watcher in [watch(client, job) for _ in range(4)]:
            with refused("NOT_FOUND"):
                watcher.end()
        deletion.result()


def test_a_watch_ends_on_a_replica_that_was_away_until_the_name_was_forgotten(start_daemon, etcd):
    relay = etcd.relay()
    client = start_daemon("--store", etcd.url(), "--keep-deleted-jobs", 1).connect()
    client.apply(job_spec())
    watcher = watch(start_daemon("--store", etcd.url(addresses=[relay.address])).connect(), "job")
    watcher.until()
    relay.cut()
    client.call("DeleteJob", job="job")
    come_and_go(client, "other")
    eventually(lambda: "job" not in names_held(client))
    etcd.members[0].compact()
    relay.reset()
    relay.heal()
    with refused("NOT_FOUND", "deleted"):
        watcher.end()


def test_a_backup_keeps_its_numbers_and_those_of_forgotten_names(start_daemon, tmp_path):
    first, second = (start_daemon("--keep-deleted-jobs", 1) for _ in range(2))
    client = first.connect()
    client.apply(job_spec("lives"))
    come_and_go(client, "gone", revisions=3)
    come_and_go(client, "recent")
    eventually(lambda: "gone" not in names_held(client))
    first.ctl("backup", tmp_path / "backup")

    for _ in range(2):
        second.ctl("restore", tmp_path / "backup")
    restored = second.connect()
    assert restored.call("GetJob", job="lives").job.revision == 1
    assert restored.apply(job_spec("gone")).job.revision == 4


def test_a_restore_onto_a_forgotten_name_takes_new_numbers(start_daemon, tmp_path):
    source, target = start_daemon(), start_daemon("--keep-deleted-jobs", 1)
    source.connect().apply(job_spec("chat", tp=4))
    source.ctl("backup", tmp_path / "backup")
    client = target.connect()
    come_and_go(client, "chat", revisions=2)
    come_and_go(client, "other")
    eventually(lambda: "chat" not in names_held(client))
    target.ctl("restore", tmp_path / "backup")
    assert client.call("GetJob", job="chat").job.revision == 3


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "etcd"])
def test_no_number_repeats_while_callers_race_with_the_forgetting(start_daemon, request, shared):
    store = ["--store", request.getfixturevalue("etcd").url()] if shared else []
    daemons = [start_daemon("--keep-deleted-jobs", 1, *store) for _ in range(1 + shared)]
    clients = [daemons[i % len(daemons)].connect() for i in range(4)]

    def churn(seed):
        choose, made = random.Random(seed), []
        for step in range(25):
            name = f"job-{choose.randrange(4)}"
            reply = clients[seed].apply(job_spec(name, dp=1 + seed, tp=1 + step))
            made.append((name, reply.job.revision))
            failure = clients[seed].future("DeleteJob", job=name).exception()
            assert not failure or failure.code().name == "NOT_FOUND"
        return made

    with concurrent.futures.ThreadPoolExecutor() as pool:
        made = [each for some in pool.map(churn, range(4)) for each in some]
    assert len(set(made)) == len(made)
    eventually(lambda: len(names_held(clients[0])) == 2)
